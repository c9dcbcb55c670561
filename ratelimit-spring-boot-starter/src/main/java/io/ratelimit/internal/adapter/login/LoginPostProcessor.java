package io.ratelimit.internal.adapter.login;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.platform.boot.SpringInternals;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.function.Function;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.AuthenticationManagerResolver;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.authentication.ReactiveAuthenticationManagerResolver;
import org.springframework.security.core.Authentication;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * Wraps every authentication manager with the {@link LoginGuard}: manager beans, managers that Spring Security builds,
 * and managers that only a filter references.
 */
public final class LoginPostProcessor implements BeanPostProcessor {
    private static final boolean SERVLET_PRESENT = isClassPresent("jakarta.servlet.Filter")
            && isClassPresent("org.springframework.security.web.SecurityFilterChain");
    private static final boolean REACTOR_PRESENT = isClassPresent("reactor.core.publisher.Mono");
    private static final boolean WEBFLUX_PRESENT =
            REACTOR_PRESENT && isClassPresent("org.springframework.security.web.server.SecurityWebFilterChain");

    private final Supplier<LoginGuard> guardSupplier;

    public LoginPostProcessor(Supplier<LoginGuard> guardSupplier) {
        this.guardSupplier = SingletonSupplier.of(guardSupplier);
    }

    private static boolean isClassPresent(String className) {
        return ClassUtils.isPresent(className, LoginPostProcessor.class.getClassLoader());
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        if (bean instanceof AuthenticationManager manager) {
            return createProxy(bean, wrapManager(manager)::authenticate);
        }
        if (SERVLET_PRESENT && bean instanceof SecurityFilterChain chain) {
            chain.getFilters().forEach(this::wrapFilterManagers);
            ServletLoginPageFilter.installFilter(chain);
        }
        return REACTOR_PRESENT ? new ReactivePostProcessor().postProcessBean(bean) : bean;
    }

    private AuthenticationManager wrapManager(AuthenticationManager manager) {
        return token -> guardSupplier.get().authenticate(manager, token);
    }

    @SuppressWarnings("unchecked")
    private void wrapFilterManagers(Object filter) {
        SpringInternals.wrapFields(filter, AuthenticationManager.class, this::wrapManager);
        SpringInternals.<Object>wrapFields(
                filter, AuthenticationManagerResolver.class, resolver -> (AuthenticationManagerResolver<Object>)
                        request -> wrapManager(((AuthenticationManagerResolver<Object>) resolver).resolve(request)));
    }

    /**
     * Creates a proxy that delegates {@code authenticate()} to {@code authenticator}. The proxy subclasses the class of
     * {@code bean} unless that class is final, because Spring Security casts to the class and applications may inject
     * it.
     */
    private static Object createProxy(Object bean, Function<Authentication, Object> authenticator) {
        ProxyFactory proxyFactory = new ProxyFactory(bean);
        proxyFactory.setProxyTargetClass(!Modifier.isFinal(bean.getClass().getModifiers()));
        proxyFactory.addAdvice((MethodInterceptor) invocation ->
                invocation.getMethod().getName().equals("authenticate")
                                && Arrays.equals(
                                        invocation.getMethod().getParameterTypes(),
                                        new Class<?>[] {Authentication.class})
                        ? authenticator.apply(
                                (Authentication) requireNonNull(invocation.getArguments()[0]))
                        : invocation.proceed());
        return proxyFactory.getProxy(bean.getClass().getClassLoader());
    }

    private final class ReactivePostProcessor {
        Object postProcessBean(Object bean) {
            if (bean instanceof ReactiveAuthenticationManager manager) {
                return createProxy(bean, wrapManager(manager)::authenticate);
            }
            if (WEBFLUX_PRESENT && bean instanceof SecurityWebFilterChain chain) {
                chain.getWebFilters().toStream().forEach(this::wrapFilterManagers);
                return ReactiveLoginPageFilter.installFilter(bean);
            }
            return bean;
        }

        private ReactiveAuthenticationManager wrapManager(ReactiveAuthenticationManager manager) {
            return new ReactiveLoginGuard(guardSupplier, manager);
        }

        @SuppressWarnings("unchecked")
        private void wrapFilterManagers(Object filter) {
            SpringInternals.wrapFields(filter, ReactiveAuthenticationManager.class, this::wrapManager);
            SpringInternals.<Object>wrapFields(
                    filter,
                    ReactiveAuthenticationManagerResolver.class,
                    resolver -> (ReactiveAuthenticationManagerResolver<Object>)
                            exchange -> ((ReactiveAuthenticationManagerResolver<Object>) resolver)
                                    .resolve(exchange)
                                    .map(this::wrapManager));
        }
    }
}
