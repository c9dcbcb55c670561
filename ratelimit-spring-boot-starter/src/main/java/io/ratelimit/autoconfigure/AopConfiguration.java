package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.aop.RateLimitAdvisor;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.expression.ExpressionParser;
import org.springframework.aop.config.AopConfigUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.AdviceMode;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.context.annotation.Role;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotationMetadata;

/** Registers the AOP infrastructure that applies {@code @RateLimited}. */
@Configuration(proxyBeanMethods = false)
@Role(BeanDefinition.ROLE_INFRASTRUCTURE)
@Import(AopConfiguration.AutoProxyRegistrar.class)
final class AopConfiguration {

    @Bean("io.ratelimit.advisor")
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static RateLimitAdvisor advisor(ObjectProvider<LimitedMethodRegistry> methodRegistry, Environment environment) {
        return new RateLimitAdvisor(
                methodRegistry::getObject,
                Binder.get(environment)
                                .bind("ratelimit.aop.mode", AdviceMode.class)
                                .orElse(null)
                        == AdviceMode.ASPECTJ);
    }

    @Bean("io.ratelimit.methods")
    LimitedMethodRegistry methods(
            ConfigurableListableBeanFactory beanFactory,
            Environment environment,
            RateLimitAdvisor advisor,
            LimitRegistry limits,
            RateLimitEngine engine,
            ExpressionParser expressionParser,
            CallResolver callResolver) {
        return new LimitedMethodRegistry(
                beanFactory, environment, advisor, limits, engine, expressionParser, callResolver);
    }

    /** Registers an auto-proxy creator, so that beans are proxied even if {@code spring.aop.auto=false}. */
    static final class AutoProxyRegistrar implements ImportBeanDefinitionRegistrar {

        @Override
        public void registerBeanDefinitions(AnnotationMetadata metadata, BeanDefinitionRegistry registry) {
            AopConfigUtils.registerAutoProxyCreatorIfNecessary(registry);
        }
    }
}
