package io.ratelimit.autoconfigure;

import feign.Capability;
import io.ratelimit.RateLimitOkHttpInterceptor;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.client.ApacheAsyncRetryHandler;
import io.ratelimit.internal.adapter.outbound.client.ApacheRetryHandler;
import io.ratelimit.internal.adapter.outbound.client.ClientBuilderPostProcessor;
import io.ratelimit.internal.adapter.outbound.client.FeignCapability;
import io.ratelimit.internal.adapter.outbound.client.OkHttpInterceptor;
import org.apache.hc.client5.http.impl.async.HttpAsyncClientBuilder;
import org.apache.hc.client5.http.impl.classic.HttpClientBuilder;
import org.springframework.ai.anthropic.http.okhttp.AnthropicHttpClientBuilderCustomizer;
import org.springframework.ai.openai.http.okhttp.OpenAiHttpClientBuilderCustomizer;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.http.client.ClientHttpRequestFactoryBuilder;
import org.springframework.boot.http.client.HttpComponentsClientHttpRequestFactoryBuilder;
import org.springframework.boot.http.client.reactive.HttpComponentsClientHttpConnectorBuilder;
import org.springframework.cloud.openfeign.clientconfig.HttpClient5FeignConfiguration.HttpClientBuilderCustomizer;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Fallback;

/** Applies the limits that declare {@code hosts} to the HTTP client libraries and SDKs on the class path. */
@Configuration(proxyBeanMethods = false)
final class HttpLibraryConfiguration {
    static final String OK_HTTP_INTERCEPTOR_CLASS = "okhttp3.Interceptor";

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass({HttpClientBuilder.class, HttpComponentsClientHttpRequestFactoryBuilder.class})
    static final class WithApacheClient {
        /**
         * Registers the request factory builder as a bean on WebFlux. Without this bean, Spring Boot detects the same
         * builder internally, and no {@link BeanPostProcessor} can customize it.
         */
        @Bean("io.ratelimit.requestFactoryBuilder")
        @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
        @ConditionalOnMissingBean(ClientHttpRequestFactoryBuilder.class)
        HttpComponentsClientHttpRequestFactoryBuilder requestFactoryBuilder() {
            return ClientHttpRequestFactoryBuilder.httpComponents();
        }

        @Bean("io.ratelimit.apacheClientPostProcessor")
        static BeanPostProcessor apacheClientPostProcessor(ObjectProvider<HostLimits> limits) {
            return new ClientBuilderPostProcessor<>(
                    HttpComponentsClientHttpRequestFactoryBuilder.class,
                    limits::getObject,
                    builder -> builder.withHttpClientCustomizer(ApacheRetryHandler::installHandler));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(
            value = {HttpAsyncClientBuilder.class, HttpComponentsClientHttpConnectorBuilder.class},
            name = {OutboundConfiguration.WEB_CLIENT_CLASS, "org.apache.hc.core5.reactive.ReactiveResponseConsumer"})
    static final class WithApacheAsyncClient {
        @Bean("io.ratelimit.apacheAsyncClientPostProcessor")
        static BeanPostProcessor apacheAsyncClientPostProcessor(ObjectProvider<HostLimits> limits) {
            return new ClientBuilderPostProcessor<>(
                    HttpComponentsClientHttpConnectorBuilder.class,
                    limits::getObject,
                    builder -> builder.withHttpClientCustomizer(ApacheAsyncRetryHandler::installHandler));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(Capability.class)
    static final class WithFeign {
        @Bean("io.ratelimit.feignCapability")
        @Fallback
        Capability feignCapability(HostLimits limits) {
            return new FeignCapability(limits);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass({HttpClientBuilder.class, HttpClientBuilderCustomizer.class})
    static final class WithFeignOnApacheClient {
        @Bean("io.ratelimit.feignApacheClientCustomizer")
        HttpClientBuilderCustomizer feignApacheClientCustomizer(HostLimits limits) {
            return limits.isEnabled() ? ApacheRetryHandler::installHandler : _ -> {};
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = OK_HTTP_INTERCEPTOR_CLASS)
    static final class WithOkHttp {
        @Bean("io.ratelimit.okHttpInterceptor")
        @Fallback
        RateLimitOkHttpInterceptor okHttpInterceptor(HostLimits limits) {
            return new OkHttpInterceptor(limits);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(OpenAiHttpClientBuilderCustomizer.class)
    static final class WithOpenAi {
        @Bean("io.ratelimit.openAiClientCustomizer")
        OpenAiHttpClientBuilderCustomizer openAiClientCustomizer(HostLimits limits) {
            return limits.isEnabled() ? builder -> builder.interceptor(new OkHttpInterceptor(limits)) : _ -> {};
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(AnthropicHttpClientBuilderCustomizer.class)
    static final class WithAnthropic {
        @Bean("io.ratelimit.anthropicClientCustomizer")
        AnthropicHttpClientBuilderCustomizer anthropicClientCustomizer(HostLimits limits) {
            return limits.isEnabled() ? builder -> builder.interceptor(new OkHttpInterceptor(limits)) : _ -> {};
        }
    }
}
