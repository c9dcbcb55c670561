package io.ratelimit.autoconfigure;

import io.ratelimit.LoginLockouts;
import io.ratelimit.RateLimitExchangeFilter;
import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.RateLimitOkHttpInterceptor;
import io.ratelimit.RateLimiter;
import io.ratelimit.internal.adapter.code.DisabledRateLimiter;
import io.ratelimit.internal.adapter.login.AccountUnlock;
import io.ratelimit.internal.adapter.login.LoginLimits;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.boot.BootTypes;
import io.ratelimit.internal.properties.RateLimitProperties;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Fallback;
import org.springframework.context.annotation.Import;

/** The starter's only auto-configuration class, which imports all other configuration classes. */
@AutoConfiguration(
        afterName = {
            "org.springframework.boot.autoconfigure.aop.AopAutoConfiguration",
            BootTypes.GRAPHQL_4,
            BootTypes.GRAPHQL_3,
            BootTypes.REDIS_4,
            BootTypes.REDIS_3
        })
@EnableConfigurationProperties(RateLimitProperties.class)
public final class RateLimitAutoConfiguration {

    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanCondition.LimitingEnabled.class)
    @Import({
        CoreConfiguration.class,
        AopConfiguration.class,
        ServletConfiguration.class,
        ReactiveConfiguration.class,
        MessagingConfiguration.class,
        GrpcConfiguration.class,
        OutboundConfiguration.class,
        ListenerConfiguration.class,
        LoginConfiguration.class,
        OverloadConfiguration.class,
        ManagementConfiguration.class,
        ActuatorConfiguration.class,
        ObservabilityConfiguration.class,
        OpenApiConfiguration.class
    })
    static final class Enabled {}

    /**
     * Registers a pass-through interceptor when rate limiting is disabled. The next two classes do the same for
     * WebClient and OkHttp.
     */
    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanCondition.LimitingDisabled.class)
    @ConditionalOnClass(name = OutboundConfiguration.REST_CLIENT_CLASS)
    static final class DisabledInterceptor {
        @Bean("io.ratelimit.interceptor")
        @Fallback
        RateLimitInterceptor interceptor() {
            return (request, body, execution) -> execution.execute(request, body);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanCondition.LimitingDisabled.class)
    @ConditionalOnClass(name = OutboundConfiguration.WEB_CLIENT_CLASS)
    static final class DisabledExchangeFilter {
        @Bean("io.ratelimit.exchangeFilter")
        @Fallback
        RateLimitExchangeFilter exchangeFilter() {
            return (request, next) -> next.exchange(request);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanCondition.LimitingDisabled.class)
    @ConditionalOnClass(name = HttpLibraryConfiguration.OK_HTTP_INTERCEPTOR_CLASS)
    static final class DisabledOkHttpInterceptor {
        @Bean("io.ratelimit.okHttpInterceptor")
        @Fallback
        RateLimitOkHttpInterceptor okHttpInterceptor() {
            return chain -> chain.proceed(chain.request());
        }
    }

    /**
     * Creates the {@link LoginLockouts} bean even if the login guard is disabled, so that an application that injects
     * the bean still starts.
     */
    @Bean("io.ratelimit.loginLockouts")
    LoginLockouts loginLockouts(ObjectProvider<RateLimitEngine> engine, ObjectProvider<LoginLimits> loginLimits) {
        return account ->
                loginLimits.ifAvailable(limits -> AccountUnlock.unlockAccount(engine.getObject(), limits, account));
    }

    /**
     * Creates a no-op {@link RateLimiter} when rate limiting is disabled, so that an application that injects the bean
     * still starts.
     */
    @Bean("io.ratelimit.disabledRateLimiter")
    @ConditionalOnMissingBean
    RateLimiter disabledRateLimiter() {
        return new DisabledRateLimiter();
    }
}
