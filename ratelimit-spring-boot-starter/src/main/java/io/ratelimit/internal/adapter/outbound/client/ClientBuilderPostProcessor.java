package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.HostLimits;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.springframework.beans.factory.config.BeanPostProcessor;

/**
 * Replaces each bean of {@code builderType} with a builder that applies the limits, if any limit has {@code hosts}.
 *
 * @param limits a supplier that is called only when a builder bean is created, because a post-processor is instantiated
 *     before other beans
 */
public record ClientBuilderPostProcessor<T>(
        Class<T> builderType, Supplier<HostLimits> limits, UnaryOperator<T> decorator) implements BeanPostProcessor {
    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        return builderType.isInstance(bean) && limits.get().isEnabled()
                ? decorator.apply(builderType.cast(bean))
                : bean;
    }
}
