package io.ratelimit.internal.adapter.aop;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Method;
import org.aopalliance.intercept.MethodInvocation;
import org.aspectj.lang.ProceedingJoinPoint;
import org.aspectj.lang.annotation.Around;
import org.aspectj.lang.annotation.Aspect;
import org.aspectj.lang.reflect.MethodSignature;
import org.jspecify.annotations.Nullable;

/**
 * The aspect for load-time weaving, which AspectJ finds through {@code META-INF/aop.xml}. It delegates each intercepted
 * call to the {@link RateLimitAdvisor}.
 */
@Aspect
public final class RateLimitAspect {
    private static final String DIRECT_ANNOTATIONS =
            "io.ratelimit.annotation.RateLimited || io.ratelimit.annotation.RateLimited.List";
    private static final String COMPOSED_ANNOTATIONS =
            "(@io.ratelimit.annotation.RateLimited *) || (@io.ratelimit.annotation.RateLimited.List *)";
    private static final String ANNOTATION_PATTERN = "@(" + DIRECT_ANNOTATIONS + " || " + COMPOSED_ANNOTATIONS + ")";

    private static final RateLimitAspect INSTANCE = new RateLimitAspect();

    /**
     * Returns the singleton instance to woven code. The weaver normally generates this method, but does not do so if
     * the {@code include} patterns of the application exclude this class.
     */
    public static RateLimitAspect aspectOf() {
        return INSTANCE;
    }

    public static boolean hasAspect() {
        return true;
    }

    @Around("execution(" + ANNOTATION_PATTERN
            + " !synthetic * *(..)) || (execution(public !static !synthetic * *(..)) && within(" + ANNOTATION_PATTERN
            + " *))")
    public @Nullable Object interceptExecution(ProceedingJoinPoint joinPoint) throws Throwable {
        RateLimitAdvisor advisor = WeavingSupport.getAdvisor();
        return advisor == null
                ? joinPoint.proceed()
                : advisor.interceptWovenInvocation(new WovenInvocation(joinPoint, joinPoint.getArgs()));
    }

    @SuppressWarnings("ArrayRecordComponent") // Instances are never compared.
    private record WovenInvocation(
            ProceedingJoinPoint joinPoint, @Nullable Object[] getArguments) implements MethodInvocation {
        @Override
        public Method getMethod() {
            return ((MethodSignature) joinPoint.getSignature()).getMethod();
        }

        @Override
        public @Nullable Object proceed() throws Throwable {
            return joinPoint.proceed();
        }

        @Override
        public @Nullable Object getThis() {
            return joinPoint.getThis();
        }

        @Override
        public AccessibleObject getStaticPart() {
            return getMethod();
        }
    }
}
