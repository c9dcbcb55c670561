package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.adapter.login.LoginLimits;
import io.ratelimit.internal.admin.AdminService;
import io.ratelimit.internal.admin.rest.ApiVersionExemption;
import io.ratelimit.internal.admin.rest.ManagementApi;
import io.ratelimit.internal.admin.rest.ReactiveApi;
import io.ratelimit.internal.admin.rest.ReactiveVersionExemption;
import io.ratelimit.internal.admin.rest.Roles;
import io.ratelimit.internal.admin.rest.ServletApi;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.boot.BootTypes;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.properties.ConfiguredLimits;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.startup.ApplicationDatabase;
import io.ratelimit.internal.startup.BucketStoreFactory;
import io.ratelimit.internal.startup.LimitInitializer;
import io.ratelimit.internal.startup.RepositoryFactory;
import io.ratelimit.internal.startup.StoreLifecycle;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import io.ratelimit.spi.Ticker;
import java.util.List;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.annotation.Order;
import org.springframework.web.servlet.function.RouterFunction;
import org.springframework.web.servlet.function.ServerResponse;

/** Registers the run-time policy service, the policy repository and the management API. */
@Configuration(proxyBeanMethods = false)
final class ManagementConfiguration {
    @Bean("io.ratelimit.policies")
    PolicyService policies(
            RateLimitProperties properties,
            ApplicationContext context,
            LimitRegistry limits,
            RoutingBucketStore bucketStore,
            Ticker ticker,
            ObjectProvider<WebSupport> webSupportProvider) {
        if (properties.api().enabled() && !context.containsBean("io.ratelimit.api")) {
            throw new InvalidLimitException(
                    "ratelimit.api.enabled",
                    "is true, but the management API needs Spring MVC or WebFlux",
                    "Remove the property, and use the actuator's write operations");
        }
        WebSupport availableWebSupport = webSupportProvider.getIfAvailable();
        return new PolicyService(
                RepositoryFactory.createRepository(properties, context, bucketStore),
                limits,
                availableWebSupport == null ? null : availableWebSupport.pathLimits(),
                ticker,
                properties.policies().enabled());
    }

    /**
     * Creates the admin service. The bean is lazy because it adds an observer to every call, and only the actuator
     * endpoint and the management API need that observer.
     */
    @Bean("io.ratelimit.admin")
    @Lazy
    AdminService admin(
            LimitRegistry limits,
            RateLimitEngine engine,
            PolicyService policyService,
            KeyFormatValidator keyFormatValidator,
            ApplicationContext context) {
        return AdminService.create(
                limits,
                engine,
                policyService,
                keyFormatValidator,
                new AdminService.OptionalDependencies(
                        () -> context.getBean(WebSupport.class),
                        () -> context.getBean(LoginLimits.class),
                        () -> context.getBean(ClientAddressResolver.class),
                        () -> context.getBeanProvider(TrafficAggregator.class).getIfAvailable()));
    }

    @Bean("io.ratelimit.storeLifecycle")
    StoreLifecycle storeLifecycle(
            ApplicationContext context, BucketStoreFactory storeFactory, PolicyService policyService) {
        return new StoreLifecycle(context, storeFactory, policyService);
    }

    @Bean("io.ratelimit.policiesStart")
    @Order(1)
    LimitInitializer.StartupStep policiesStart(
            PolicyService policyService, RateLimitProperties properties, ApplicationContext context) {
        return () -> {
            ApplicationDatabase.runMigrationsIfJdbc(properties, context);
            policyService.start();
        };
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
    @ConditionalOnClass(name = "org.springframework.web.servlet.DispatcherServlet")
    @Conditional(BooleanCondition.ApiEnabled.class)
    static final class ApiOnMvc {
        @Bean("io.ratelimit.api")
        RouterFunction<ServerResponse> api(ManagementApi api) {
            return ServletApi.createRouterFunction(api);
        }

        @Bean("io.ratelimit.apiVersions")
        @ConditionalOnClass(name = BootTypes.API_VERSION_STRATEGY)
        static ApiVersionExemption apiVersions() {
            return new ApiVersionExemption();
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
    @ConditionalOnClass(name = "org.springframework.web.reactive.DispatcherHandler")
    @Conditional(BooleanCondition.ApiEnabled.class)
    static final class ApiOnWebFlux {
        @Bean("io.ratelimit.api")
        org.springframework.web.reactive.function.server.RouterFunction<?> api(ManagementApi api) {
            return ReactiveApi.createRouterFunction(api);
        }

        @Bean("io.ratelimit.apiVersions")
        @ConditionalOnClass(name = BootTypes.API_VERSION_STRATEGY)
        static ReactiveVersionExemption apiVersions() {
            return new ReactiveVersionExemption();
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnWebApplication
    @Conditional(BooleanCondition.ApiEnabled.class)
    static final class Api {
        @Bean("io.ratelimit.apiOperations")
        @Lazy
        ManagementApi operations(AdminService admin, WebSupport webSupport, RateLimitProperties properties) {
            return new ManagementApi(
                    admin,
                    webSupport,
                    new Roles(properties.api().adminRole(), properties.api().serviceRole()));
        }

        @Bean("io.ratelimit.apiPaths")
        ReservedPaths apiPaths() {
            List<String> basePaths = List.of(ManagementApi.BASE_PATH);
            return new ReservedPaths(List.of(), basePaths, basePaths, basePaths);
        }

        @Bean("io.ratelimit.apiLimits")
        ConfiguredLimits.BuiltInLimits apiLimits() {
            return new ConfiguredLimits.BuiltInLimits(ManagementApi.createLimitDeclarations());
        }
    }
}
