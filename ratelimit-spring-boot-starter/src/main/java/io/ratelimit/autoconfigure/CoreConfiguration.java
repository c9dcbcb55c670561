package io.ratelimit.autoconfigure;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.code.DefaultRateLimiter;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.address.TrustedProxies;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.caller.SpringSecurityIdentityResolver;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.BucketIdGenerator;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.LimitBinder;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.platform.clock.SystemTicker;
import io.ratelimit.internal.properties.ConfiguredLimits;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.startup.ApplicationDatabase;
import io.ratelimit.internal.startup.Bucket4jVersionValidator;
import io.ratelimit.internal.startup.BucketStoreFactory;
import io.ratelimit.internal.startup.ConfiguredAccessLists;
import io.ratelimit.internal.startup.LimitInitializer;
import io.ratelimit.internal.startup.RefreshListener;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.spi.Ticker;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingClass;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;
import org.springframework.security.core.Authentication;

/** Registers the limit registry, the bucket stores and the rate limit engine. */
@Configuration(proxyBeanMethods = false)
final class CoreConfiguration {

    /** A marker bean that depends on the database initializers, so creating the bean runs the migrations. */
    record Migrations() {}

    @Bean(ApplicationDatabase.MIGRATIONS_BEAN)
    @Lazy
    @DependsOnDatabaseInitialization
    Migrations migrations() {
        return new Migrations();
    }

    @Bean("io.ratelimit.ticker")
    @ConditionalOnMissingBean(Ticker.class)
    SystemTicker ticker() {
        return new SystemTicker();
    }

    @Bean("io.ratelimit.limits")
    LimitRegistry limits(
            RateLimitProperties properties,
            Environment environment,
            ObjectProvider<LimitedMethodRegistry> methodRegistry,
            ObjectProvider<ConfiguredLimits.BuiltInLimits> builtInProvider) {
        Bucket4jVersionValidator.validateVersion();
        return new LimitRegistry(
                ConfiguredLimits.of(environment, builtInProvider),
                properties.onStoreFailure() == OnStoreFailure.DEFAULT
                        ? OnStoreFailure.LOCAL
                        : properties.onStoreFailure(),
                new BucketIdGenerator(properties.keySecret(), properties.previousKeySecrets()),
                () -> methodRegistry.getObject().declareLimits());
    }

    @Bean("io.ratelimit.stores")
    BucketStoreFactory bucketStoreFactory(
            RateLimitProperties properties, ApplicationContext context, Ticker ticker, LimitRegistry limits) {
        return new BucketStoreFactory(properties, context, ticker, limits);
    }

    @Bean("io.ratelimit.store")
    RoutingBucketStore bucketStore(BucketStoreFactory storeFactory) {
        return storeFactory.getRoutingStore();
    }

    @Bean("io.ratelimit.engine")
    RateLimitEngine engine(BucketStore bucketStore, Ticker ticker, RateLimitProperties properties) {
        ConfigValue maxWaitingRequests =
                new ConfigValue(String.valueOf(properties.maxWaitingRequests()), "ratelimit.max-waiting-requests");
        return new RateLimitEngine(bucketStore, ticker, (int) maxWaitingRequests.parseLong(1, 1_000_000));
    }

    @Bean("io.ratelimit.rateLimiter")
    @ConditionalOnMissingBean
    RateLimiter rateLimiter(LimitRegistry limits, RateLimitEngine engine, CallResolver callResolver) {
        return new DefaultRateLimiter(limits, engine, callResolver);
    }

    @Bean("io.ratelimit.callers")
    CallResolver callers(
            ObjectProvider<CallResolver.RequestLocator> requestProvider, IdentityResolver identityResolver) {
        return new CallResolver(requestProvider.getIfAvailable(() -> () -> null), identityResolver);
    }

    @Bean("io.ratelimit.addresses")
    @Lazy
    ClientAddressResolver addressResolver(RateLimitProperties properties, Environment environment) {
        return new ClientAddressResolver(
                TrustedProxies.of(properties.trustedProxies(), properties.clientAddressHeader(), environment),
                properties.ipv6Prefix());
    }

    @Bean("io.ratelimit.accessLists")
    ConfiguredAccessLists configuredAccessLists(
            Environment environment, ObjectProvider<ClientAddressResolver> addressResolver) {
        return new ConfiguredAccessLists(environment, addressResolver::getObject);
    }

    @Bean("io.ratelimit.keyFormatValidator")
    KeyFormatValidator keyFormatValidator(RateLimitProperties properties) {
        return new KeyFormatValidator(properties.ipv6Prefix());
    }

    @Bean("io.ratelimit.expressions")
    ExpressionParser expressions(ConfigurableListableBeanFactory beanFactory, KeyFormatValidator keyFormatValidator) {
        return new ExpressionParser(beanFactory, keyFormatValidator);
    }

    @Bean("io.ratelimit.startup")
    LimitInitializer limitInitializer(
            LimitRegistry limits,
            LimitedMethodRegistry methodRegistry,
            ExpressionParser expressionParser,
            BucketStoreFactory storeFactory,
            ObjectProvider<LimitBinder> limitBinders,
            ObjectProvider<LimitInitializer.StartupStep> steps,
            Environment environment) {
        return new LimitInitializer(
                limits, methodRegistry, expressionParser, storeFactory, limitBinders, steps, environment);
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "org.springframework.cloud.context.environment.EnvironmentChangeEvent")
    static final class WithRefresh {
        @Bean("io.ratelimit.refresh")
        @Lazy(false)
        RefreshListener refresh(ApplicationContext context) {
            return new RefreshListener(context);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(Authentication.class)
    static final class WithSecurity {

        @Bean("io.ratelimit.identities")
        IdentityResolver identities(BeanFactory beanFactory) {
            return new SpringSecurityIdentityResolver(beanFactory);
        }
    }

    @Bean("io.ratelimit.noIdentities")
    @ConditionalOnMissingClass("org.springframework.security.core.Authentication")
    IdentityResolver noIdentities() {
        return new IdentityResolver() {};
    }
}
