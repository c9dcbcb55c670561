package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.http.address.TrustedProxies;
import io.ratelimit.internal.adapter.login.LoginGuard;
import io.ratelimit.internal.adapter.login.LoginLimits;
import io.ratelimit.internal.adapter.login.LoginPostProcessor;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.properties.ConfiguredLimits;
import io.ratelimit.internal.properties.RateLimitProperties;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.util.ClassUtils;

/** Registers the login guard and its built-in limits, if {@code ratelimit.login.enabled} is true. */
@Configuration(proxyBeanMethods = false)
@Conditional(BooleanCondition.LoginEnabled.class)
final class LoginConfiguration {
    private static final String ENABLED_PROPERTY = "ratelimit.login.enabled";
    private static final String AUTHENTICATION_MANAGER_CLASS =
            "org.springframework.security.authentication.AuthenticationManager";

    @Bean("io.ratelimit.loginDeclarations")
    ConfiguredLimits.BuiltInLimits loginDeclarations(RateLimitProperties properties, ApplicationContext context) {
        if (!ClassUtils.isPresent(AUTHENTICATION_MANAGER_CLASS, context.getClassLoader())) {
            throw new InvalidLimitException(
                    ENABLED_PROPERTY,
                    "is true, but Spring Security is not on the class path",
                    "Add spring-boot-starter-security");
        }
        if (context.containsBean("io.ratelimit.web")
                && !TrustedProxies.isConfigured(properties.trustedProxies(), context.getEnvironment())) {
            throw new InvalidLimitException(
                    ENABLED_PROPERTY,
                    "is true, but no trusted proxies are configured. Behind a proxy, all clients would share the proxy's address",
                    "List your proxies in ratelimit.trusted-proxies, or set it to none");
        }
        return new ConfiguredLimits.BuiltInLimits(LoginLimits.createDeclarations());
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = AUTHENTICATION_MANAGER_CLASS)
    static final class WithSecurity {
        @Bean("io.ratelimit.loginLimits")
        LoginLimits loginLimits(LimitRegistry limits, ExpressionParser expressionParser) {
            return new LoginLimits(limits, expressionParser);
        }

        @Bean("io.ratelimit.loginGuard")
        LoginGuard loginGuard(RateLimitEngine engine, LoginLimits limits, CallResolver callResolver) {
            return new LoginGuard(engine, limits, callResolver);
        }

        @Bean("io.ratelimit.loginHooks")
        static LoginPostProcessor loginPostProcessor(ObjectProvider<LoginGuard> guard) {
            return new LoginPostProcessor(guard::getObject);
        }
    }
}
