package io.ratelimit.internal.admin.rest;

import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.web.reactive.accept.ApiVersionStrategy;
import org.springframework.web.reactive.function.server.support.RouterFunctionMapping;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** Exempts the management API, whose version is in its path, from the application's API versioning on WebFlux. */
public final class ReactiveVersionExemption implements BeanPostProcessor {
    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        if (bean instanceof RouterFunctionMapping mapping && mapping.getApiVersionStrategy() != null) {
            ProxyFactory proxyFactory = new ProxyFactory(mapping.getApiVersionStrategy());
            proxyFactory.addAdvice((MethodInterceptor)
                    invocation -> invocation.getMethod().getName().startsWith("resolveParseAndValidate")
                                    && invocation.getArguments()[0] instanceof ServerWebExchange exchange
                                    && ManagementApi.PATH_PATTERN.matches(
                                            exchange.getRequest().getPath().pathWithinApplication())
                            ? (invocation.getMethod().getReturnType() == Mono.class ? Mono.empty() : null)
                            : invocation.proceed());
            mapping.setApiVersionStrategy((ApiVersionStrategy) proxyFactory.getProxy());
        }
        return bean;
    }
}
