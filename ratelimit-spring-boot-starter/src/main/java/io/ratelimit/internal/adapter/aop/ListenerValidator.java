package io.ratelimit.internal.adapter.aop;

import io.ratelimit.internal.adapter.listener.ListenerType;
import io.ratelimit.internal.config.InvalidLimitException;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;

/** Fails startup if a limit on a listener method would lose messages because no adapter can delay their delivery. */
final class ListenerValidator {
    private ListenerValidator() {}

    static void validateMethod(
            ListenerType listenerType, Class<?> beanClass, LimitedMethod limitedMethod, BeanFactory beanFactory) {
        if (AnnotatedElementUtils.hasAnnotation(limitedMethod.method(), Async.class)
                || AnnotatedElementUtils.hasAnnotation(beanClass, Async.class)) {
            requireFallback(beanClass, limitedMethod, "it is @Async, so it does not run on the consumer thread");
        }
        String registryBeanName = listenerType.getRegistryBeanName();
        if (beanFactory.containsBean(registryBeanName)
                && !beanFactory.isTypeMatch(registryBeanName, ListenerType.AdaptingRegistry.class)) {
            requireFallback(beanClass, limitedMethod, "the application defines the bean " + registryBeanName);
        }
    }

    static void requireFallback(Class<?> beanClass, LimitedMethod limitedMethod, String reason) {
        if (limitedMethod.fallbacks().isEmpty()) {
            throw new InvalidLimitException(
                    "@RateLimited on the listener "
                            + AnnotationUsage.formatSignature(beanClass, limitedMethod.method()),
                    "cannot delay messages, and would lose them: " + reason,
                    "Change that configuration, or set fallbackMethod on the limit");
        }
    }
}
