package io.ratelimit.autoconfigure;

import io.ratelimit.RateLimitExchangeFilter;
import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.client.BlockingInterceptor;
import io.ratelimit.internal.adapter.outbound.client.ClientBuilderPostProcessor;
import io.ratelimit.internal.adapter.outbound.client.ClientCustomizer;
import io.ratelimit.internal.adapter.outbound.client.ReactiveInterceptor;
import io.ratelimit.internal.adapter.outbound.client.RestClientBuilders;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.platform.boot.BootCustomizers;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Fallback;
import org.springframework.context.annotation.Import;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.support.RestClientHttpServiceGroupConfigurer;

/**
 * Applies limits to outbound HTTP calls. The beans are marked {@link Fallback}, so an application bean of the same type
 * takes precedence.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(name = OutboundConfiguration.REST_CLIENT_CLASS)
@Import({BootCustomizers.class, HttpLibraryConfiguration.class})
final class OutboundConfiguration {
    static final String REST_CLIENT_CLASS = "org.springframework.web.client.RestClient";
    static final String WEB_CLIENT_CLASS = "org.springframework.web.reactive.function.client.WebClient";

    @Bean("io.ratelimit.hostLimits")
    HostLimits hostLimits(
            LimitRegistry limits,
            RateLimitEngine engine,
            ExpressionParser expressionParser,
            CallResolver callResolver) {
        return new HostLimits(limits, engine, expressionParser, callResolver);
    }

    @Bean(BootCustomizers.CUSTOMIZER_BEAN_NAME)
    @Fallback
    ClientCustomizer clientCustomizer(ObjectProvider<HostLimits> limits) {
        return new ClientCustomizer(limits::getObject);
    }

    @Bean("io.ratelimit.restClientBuilderPostProcessor")
    static BeanPostProcessor restClientBuilderPostProcessor(ObjectProvider<HostLimits> limits) {
        return new ClientBuilderPostProcessor<>(
                RestClient.Builder.class, limits::getObject, RestClientBuilders::interceptBuild);
    }

    @Bean("io.ratelimit.interceptor")
    @Fallback
    RateLimitInterceptor interceptor(HostLimits limits) {
        return new BlockingInterceptor(limits);
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(RestClientHttpServiceGroupConfigurer.class)
    static final class WithHttpServiceGroups {
        /**
         * Wraps the request factory of each HTTP service client. The configurer has the default order, so it runs after
         * the configurers of Spring Boot and of the application.
         */
        @Bean("io.ratelimit.httpServiceGroupConfigurer")
        RestClientHttpServiceGroupConfigurer httpServiceGroupConfigurer() {
            return groups -> groups.forEachClient((_, builder) -> RestClientBuilders.wrapRequestFactory(builder));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = WEB_CLIENT_CLASS)
    static final class WithWebClient {
        @Bean("io.ratelimit.exchangeFilter")
        @Fallback
        RateLimitExchangeFilter exchangeFilter(HostLimits limits) {
            return new ReactiveInterceptor(limits);
        }
    }
}
