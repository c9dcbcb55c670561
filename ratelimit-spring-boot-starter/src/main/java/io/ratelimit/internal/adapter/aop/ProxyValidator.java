package io.ratelimit.internal.adapter.aop;

import io.ratelimit.internal.config.InvalidLimitException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.config.TaskManagementConfigUtils;

/** Fails startup if calls to an annotated method cannot be intercepted, so that its limits would never apply. */
final class ProxyValidator {

    private ProxyValidator() {}

    /**
     * Verifies that Spring can create a proxy for {@code annotatedClass}. This check runs before the proxy is created,
     * so that the user sees this error instead of Spring's generic error.
     */
    static void validateClass(AnnotatedClass annotatedClass, RateLimitAdvisor advisor) {
        Class<?> type = annotatedClass.type();
        for (Method method : annotatedClass.methods().keySet()) {
            if (Modifier.isFinal(type.getModifiers())
                    && type.getInterfaces().length == 0
                    && !advisor.isHandledByWeaver(method)) {
                throw createNotInterceptedException(
                        annotatedClass, method, "its class is final", "Remove final from the class");
            }
        }
    }

    static void validateMethods(AnnotatedClass annotatedClass, RateLimitAdvisor advisor) {
        for (Method method : annotatedClass.methods().keySet()) {
            if (advisor.isHandledByWeaver(method)) {
                requireWovenMethod(annotatedClass, method);
                continue;
            }
            int modifiers = method.getModifiers();
            String unsupportedModifiers =
                    Modifier.toString(modifiers & (Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL));
            if (!unsupportedModifiers.isEmpty()) {
                throw createNotInterceptedException(
                        annotatedClass,
                        method,
                        "it is " + unsupportedModifiers,
                        "Make it public, and neither static nor final; or set ratelimit.aop.mode=aspectj");
            }
            if (!Modifier.isPublic(modifiers)
                    && !Modifier.isProtected(modifiers)
                    && !method.getDeclaringClass()
                            .getPackageName()
                            .equals(annotatedClass.type().getPackageName())) {
                throw createNotInterceptedException(
                        annotatedClass,
                        method,
                        "it is package-private and declared in another package",
                        "Make it public");
            }
        }
    }

    private static void requireWovenMethod(AnnotatedClass annotatedClass, Method method) {
        if (!WeavingSupport.isMethodWoven(method)) {
            throw new InvalidLimitException(
                    "@RateLimited on " + AnnotationUsage.formatSignature(annotatedClass.type(), method),
                    "was not woven, though ratelimit.aop.mode is aspectj",
                    "Start the JVM with -javaagent:aspectjweaver.jar, and let your META-INF/aop.xml include the class");
        }
    }

    static void validateBean(String beanName, Object bean, AnnotatedClass annotatedClass, RateLimitAdvisor advisor) {
        annotatedClass.methods().forEach((method, usages) -> {
            if (advisor.isHandledByWeaver(method)) {
                return;
            }
            if (!advisor.isAdvisedProxy(bean)) {
                throw createNotInterceptedException(
                        annotatedClass,
                        method,
                        "bean '" + beanName + "' has no proxy",
                        "Let Spring create the bean, and do not inject it into a BeanPostProcessor,"
                                + " whose dependencies are created before proxying is available");
            }
            boolean requiresInterception = usages.stream().anyMatch(usage -> usage.method() != null);
            if (requiresInterception
                    && AopUtils.isJdkDynamicProxy(bean)
                    && !isDeclaredByProxyInterface(method, bean, annotatedClass.type())) {
                throw createNotInterceptedException(
                        annotatedClass,
                        method,
                        "bean '" + beanName + "' is a JDK proxy, and none of its interfaces declares the method",
                        "Declare the method in an interface, or set spring.aop.proxy-target-class=true");
            }
        });
    }

    /**
     * Verifies that the completion of {@code method} can be detected. A concurrency permit is released when the work
     * completes, and a plain {@link Future} has no completion callback.
     */
    static void requireObservableCompletion(AnnotatedClass annotatedClass, Method method, BeanFactory beanFactory) {
        Class<?> returnType = method.getReturnType();
        if (!Future.class.isAssignableFrom(returnType) || returnType == CompletableFuture.class) {
            return;
        }
        boolean async = AnnotatedElementUtils.hasAnnotation(method, Async.class)
                || AnnotatedElementUtils.hasAnnotation(annotatedClass.type(), Async.class);
        boolean asyncEnabled = beanFactory.containsBean(TaskManagementConfigUtils.ASYNC_ANNOTATION_PROCESSOR_BEAN_NAME)
                || beanFactory.containsBean(TaskManagementConfigUtils.ASYNC_EXECUTION_ASPECT_BEAN_NAME);
        if (!async || !asyncEnabled) {
            throw new InvalidLimitException(
                    "The concurrency limit on " + AnnotationUsage.formatSignature(annotatedClass.type(), method),
                    "cannot detect when the returned " + returnType.getSimpleName() + " completes",
                    async
                            ? "Add @EnableAsync, without which @Async has no effect"
                            : "Return a CompletableFuture, or annotate the method with @Async");
        }
    }

    private static boolean isDeclaredByProxyInterface(Method method, Object proxy, Class<?> targetClass) {
        return Arrays.stream(proxy.getClass().getInterfaces())
                .flatMap(proxyInterface -> Arrays.stream(proxyInterface.getMethods()))
                .anyMatch(interfaceMethod -> AopUtils.getMostSpecificMethod(interfaceMethod, targetClass)
                        .equals(method));
    }

    private static InvalidLimitException createNotInterceptedException(
            AnnotatedClass annotatedClass, Method method, String reason, String remedy) {
        return new InvalidLimitException(
                "@RateLimited on " + AnnotationUsage.formatSignature(annotatedClass.type(), method),
                "cannot be intercepted by a proxy, because " + reason,
                remedy);
    }
}
