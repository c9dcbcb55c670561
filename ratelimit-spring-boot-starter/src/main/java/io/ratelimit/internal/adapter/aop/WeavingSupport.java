package io.ratelimit.internal.adapter.aop;

import io.ratelimit.annotation.RateLimited;
import java.lang.annotation.Annotation;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.core.KotlinDetector;

/**
 * Determines which methods AspectJ weaving intercepts when {@code ratelimit.aop.mode=aspectj}, and holds the advisor
 * that woven code calls. A Spring proxy intercepts all other limited methods.
 */
final class WeavingSupport {
    private static volatile @Nullable RateLimitAdvisor advisor;

    private WeavingSupport() {}

    /**
     * Sets the advisor that woven code calls. Woven code is shared by the whole JVM, so the application context that
     * starts last replaces the advisor of any other context.
     */
    static synchronized void registerAdvisor(RateLimitAdvisor newAdvisor) {
        advisor = newAdvisor;
    }

    @SuppressWarnings("ReferenceEquality")
    static synchronized void unregisterAdvisor(RateLimitAdvisor closedAdvisor) {
        advisor = advisor == closedAdvisor ? null : advisor;
    }

    static @Nullable RateLimitAdvisor getAdvisor() {
        return advisor;
    }

    /**
     * Returns whether {@code method} matches the pointcut of {@link RateLimitAspect}, which ignores inherited
     * annotations. Returns false for a Kotlin suspending function, because only a proxy can suspend the call.
     */
    static boolean matchesPointcut(Method method) {
        boolean matchesByClass = Modifier.isPublic(method.getModifiers())
                && !Modifier.isStatic(method.getModifiers())
                && hasLimitAnnotation(method.getDeclaringClass());
        return !Modifier.isAbstract(method.getModifiers())
                && !KotlinDetector.isSuspendingFunction(method)
                && (matchesByClass || hasLimitAnnotation(method));
    }

    private static boolean hasLimitAnnotation(AnnotatedElement element) {
        return Stream.of(element.getDeclaredAnnotations())
                .map(Annotation::annotationType)
                .anyMatch(annotationType -> Stream.of(RateLimited.class, RateLimited.List.class)
                        .anyMatch(limitAnnotation -> annotationType == limitAnnotation
                                || annotationType.isAnnotationPresent(limitAnnotation)));
    }

    /**
     * Returns whether {@code method} has been woven. The weaver moves the body of a woven method into a generated
     * method whose name contains {@code _aroundBody}.
     */
    static boolean isMethodWoven(Method method) {
        return Stream.of(method.getDeclaringClass().getDeclaredMethods())
                .anyMatch(declaredMethod -> declaredMethod.getName().startsWith(method.getName() + "_aroundBody"));
    }
}
