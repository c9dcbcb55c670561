package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Method;
import java.util.List;
import java.util.function.Supplier;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.Pointcut;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.core.Ordered;
import org.springframework.util.function.SingletonSupplier;

/**
 * The advisor that makes Spring create proxies for beans with rate-limited methods. It is created before most other
 * beans, so it resolves the {@link LimitedMethodRegistry} lazily.
 */
public final class RateLimitAdvisor implements PointcutAdvisor, Ordered, AutoCloseable {

    /**
     * Orders this advisor after Spring Security's pre-invocation checks (orders 100 to 400), and before transaction and
     * cache advice.
     */
    private static final int ORDER = 1000;

    final AnnotatedClassCache classCache = new AnnotatedClassCache();
    private final Supplier<LimitedMethodRegistry> registrySupplier;
    private final MethodInterceptor interceptor = this::interceptInvocation;
    private final Pointcut pointcut = new LimitedPointcut();

    private final boolean weavingEnabled;

    public RateLimitAdvisor(Supplier<LimitedMethodRegistry> registrySupplier, boolean weavingEnabled) {
        this.registrySupplier = SingletonSupplier.of(registrySupplier);
        this.weavingEnabled = weavingEnabled;
        if (weavingEnabled) {
            WeavingSupport.registerAdvisor(this);
        }
    }

    /** Returns true if woven code applies the limits of {@code method}, in which case the proxy must not apply them. */
    boolean isHandledByWeaver(Method method) {
        return weavingEnabled && WeavingSupport.matchesPointcut(method);
    }

    private @Nullable Object interceptInvocation(MethodInvocation invocation) throws Throwable {
        Object target = invocation.getThis();
        if (target instanceof Advised && isAdvisedProxy(target)) {
            return invocation.proceed();
        }
        return requireNonNull(findStrategy(invocation)).invoke(invocation);
    }

    @Nullable
    Object interceptWovenInvocation(MethodInvocation invocation) throws Throwable {
        InvocationStrategy strategy = findStrategy(invocation);
        // An overridden method is reached only through a super call from the overriding method, which has already been
        // charged.
        return strategy != null && strategy.getLimitedMethod().isWovenMethod(invocation.getMethod())
                ? strategy.invoke(invocation)
                : invocation.proceed();
    }

    private @Nullable InvocationStrategy findStrategy(MethodInvocation invocation) {
        Object target = invocation.getThis();
        Method method = invocation.getMethod();
        return registrySupplier
                .get()
                .findStrategy(target == null ? method.getDeclaringClass() : target.getClass(), method);
    }

    @Override
    public void close() {
        WeavingSupport.unregisterAdvisor(this);
    }

    /** Returns whether {@code bean} is a proxy that has this advisor, or a proxy whose target is such a proxy. */
    boolean isAdvisedProxy(@Nullable Object bean) {
        return bean instanceof Advised proxy
                && (proxy.indexOf(this) >= 0 || isAdvisedProxy(AopProxyUtils.getSingletonTarget(bean)));
    }

    @Override
    public Pointcut getPointcut() {
        return pointcut;
    }

    @Override
    public Advice getAdvice() {
        return interceptor;
    }

    @Override
    public int getOrder() {
        return ORDER;
    }

    private final class LimitedPointcut extends StaticMethodMatcherPointcut {

        LimitedPointcut() {
            setClassFilter(type -> {
                List<AnnotatedClass> limitedClasses = classCache.findLimitedClasses(type);
                limitedClasses.forEach(
                        annotatedClass -> ProxyValidator.validateClass(annotatedClass, RateLimitAdvisor.this));
                return !limitedClasses.isEmpty();
            });
        }

        @Override
        public boolean matches(Method method, Class<?> targetClass) {
            AnnotatedClass limitedClass = classCache.findLimitingClass(targetClass, method);
            return limitedClass != null
                    && !isHandledByWeaver(AopUtils.getMostSpecificMethod(method, limitedClass.type()));
        }
    }
}
