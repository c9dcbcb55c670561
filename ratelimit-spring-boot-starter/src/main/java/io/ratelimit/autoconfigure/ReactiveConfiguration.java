package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.reactive.ActuatorHandlerAdapter;
import io.ratelimit.internal.adapter.http.reactive.FunctionHandlerAdapter;
import io.ratelimit.internal.adapter.http.reactive.HandlerAdapterPostProcessor;
import io.ratelimit.internal.adapter.http.reactive.OriginCapture;
import io.ratelimit.internal.adapter.http.reactive.RateLimitWebFilter;
import io.ratelimit.internal.adapter.http.reactive.ReactiveRejectionHandler;
import io.ratelimit.internal.adapter.http.reactive.WaitingHandlerAdapter;
import io.ratelimit.internal.adapter.http.route.RoutingContext;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.store.RoutingBucketStore;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.codec.ServerCodecConfigurer;
import org.springframework.http.server.reactive.HttpHandlerDecoratorFactory;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.cors.reactive.CorsWebFilter;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.DispatcherHandler;
import org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerMapping;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;
import reactor.core.publisher.Flux;

/** Registers the rate limit filters, the handler adapters and the rejection handler for WebFlux. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
@ConditionalOnClass(DispatcherHandler.class)
@Import(WebConfiguration.class)
final class ReactiveConfiguration {
    private static final String SECURITY_FILTER_CHAIN_CLASS =
            "org.springframework.security.web.server.SecurityWebFilterChain";

    @Bean("io.ratelimit.stack")
    WebConfiguration.WebStackSettings stack(ApplicationContext context) {
        return new WebConfiguration.WebStackSettings(
                "spring.webflux",
                new RoutingContext(
                        () -> {
                            RequestMappingHandlerMapping handlerMapping = context.getBeansOfType(
                                            RequestMappingHandlerMapping.class)
                                    .get("requestMappingHandlerMapping");
                            return handlerMapping == null
                                    ? PathPatternParser.defaultInstance
                                    : handlerMapping.getPathPatternParser();
                        },
                        () -> context.getBeanProvider(RequestMappingHandlerMapping.class).stream()
                                .flatMap(handlerMapping -> handlerMapping.getHandlerMethods().keySet().stream())
                                .flatMap(mapping -> mapping.getPatternsCondition().getPatterns().stream())
                                .map(PathPattern::getPatternString)
                                .toList(),
                        WebConfiguration.buildBasePath(context.getEnvironment(), "spring.webflux.base-path"),
                        isSecured(context),
                        () -> isSecured(context) ? WithSecurity.listFilters(context) : List.of()));
    }

    private static boolean isSecured(ApplicationContext context) {
        ClassLoader classLoader = context.getClassLoader();
        return ClassUtils.isPresent(SECURITY_FILTER_CHAIN_CLASS, classLoader)
                && (context.containsBean(
                                "org.springframework.security.config.annotation.web.reactive.WebFluxSecurityConfiguration.WebFilterChainFilter")
                        || context.getBeanNamesForType(
                                                ClassUtils.resolveClassName(SECURITY_FILTER_CHAIN_CLASS, classLoader))
                                        .length
                                > 0);
    }

    @Bean("io.ratelimit.functionCalls")
    FunctionHandlerAdapter functionHandlerAdapter() {
        return new FunctionHandlerAdapter();
    }

    @Bean("io.ratelimit.actuatorCalls")
    @ConditionalOnClass(name = "org.springframework.boot.actuate.endpoint.web.annotation.WebEndpoint")
    ActuatorHandlerAdapter actuatorHandlerAdapter() {
        return new ActuatorHandlerAdapter();
    }

    @Bean("io.ratelimit.origins")
    HttpHandlerDecoratorFactory origins(WebSupport webSupport) {
        return handler -> OriginCapture.wrapHandler(handler, webSupport.addressResolver());
    }

    @Bean("io.ratelimit.forms")
    RateLimitWebFilter.FormSupport forms(
            ObjectProvider<ServerCodecConfigurer> codecConfigurers, ExpressionParser expressionParser) {
        return new RateLimitWebFilter.FormSupport(
                SingletonSupplier.of(() -> codecConfigurers.stream()
                        .flatMap(codecConfigurer -> codecConfigurer.getReaders().stream())
                        .filter(FormHttpMessageReader.class::isInstance)
                        .map(FormHttpMessageReader.class::cast)
                        .findFirst()
                        .orElseGet(FormHttpMessageReader::new)),
                expressionParser::hasParameterReadingMethod);
    }

    @Bean("io.ratelimit.waitingHandlers")
    WaitingHandlerAdapter waitingHandlerAdapter(
            LimitedMethodRegistry methodRegistry,
            ApplicationContext context,
            ReactiveRejectionHandler rejectionHandler) {
        return new WaitingHandlerAdapter(
                handler -> methodRegistry.usesCallerThread(handler.getBeanType(), handler.getMethod())
                        && mayWait(methodRegistry, handler),
                context,
                rejectionHandler);
    }

    private static boolean mayWait(LimitedMethodRegistry methodRegistry, HandlerMethod handler) {
        return methodRegistry.getBindings(handler.getBeanType(), handler.getMethod()).stream()
                .anyMatch(LimitBinding::mayWait);
    }

    @Bean("io.ratelimit.filterBeforeAuthentication")
    RateLimitWebFilter filterBeforeAuthentication(
            WebSupport webSupport,
            ReactiveRejectionHandler rejectionHandler,
            RateLimitWebFilter.FormSupport formSupport) {
        return new RateLimitWebFilter(webSupport, Stage.BEFORE_AUTHENTICATION, rejectionHandler, formSupport);
    }

    @Bean("io.ratelimit.filterAfterAuthentication")
    RateLimitWebFilter filterAfterAuthentication(
            WebSupport webSupport,
            ReactiveRejectionHandler rejectionHandler,
            RateLimitWebFilter.FormSupport formSupport) {
        return new RateLimitWebFilter(webSupport, Stage.AFTER_AUTHENTICATION, rejectionHandler, formSupport);
    }

    @Bean("io.ratelimit.rejectionHandler")
    ReactiveRejectionHandler rejectionHandler(ApplicationContext context) {
        Flux<WebFilter> corsFilterBeans = Flux.<WebFilter>fromStream(
                        () -> context.getBeanProvider(CorsWebFilter.class).stream())
                .cache();
        return new ReactiveRejectionHandler(
                context,
                isSecured(context)
                        ? WithSecurity.createCorsFilterResolver(context, corsFilterBeans)
                        : exchange -> corsFilterBeans);
    }

    private static final class WithSecurity {
        static List<WebFilter> listFilters(ApplicationContext context) {
            return context.getBeanProvider(SecurityWebFilterChain.class).stream()
                    .flatMap(chain -> chain.getWebFilters().toStream())
                    .toList();
        }

        static Function<ServerWebExchange, Flux<WebFilter>> createCorsFilterResolver(
                ApplicationContext context, Flux<WebFilter> corsFilterBeans) {
            Flux<SecurityWebFilterChain> chains = Flux.fromStream(
                            () -> context.getBeanProvider(SecurityWebFilterChain.class)
                                    .orderedStream())
                    .cache();
            return exchange -> chains.filterWhen(chain -> chain.matches(exchange))
                    .next()
                    .flatMapMany(SecurityWebFilterChain::getWebFilters)
                    .filter(CorsWebFilter.class::isInstance)
                    .concatWith(corsFilterBeans);
        }
    }

    @Bean("io.ratelimit.handlerHooks")
    static HandlerAdapterPostProcessor handlerAdapterPostProcessor(
            ObjectProvider<LimitedMethodRegistry> registryProvider, ObjectProvider<RoutingBucketStore> storeProvider) {
        Supplier<LimitedMethodRegistry> registrySupplier = SingletonSupplier.of(registryProvider::getObject);
        Supplier<RoutingBucketStore> storeSupplier = SingletonSupplier.of(storeProvider::getObject);
        return new HandlerAdapterPostProcessor(
                handler -> registrySupplier.get().usesCallerThread(handler.getBeanType(), handler.getMethod())
                        && (storeSupplier.get().isRemote() || mayWait(registrySupplier.get(), handler)));
    }
}
