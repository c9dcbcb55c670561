package io.ratelimit.internal.adapter.listener;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.springframework.core.annotation.MergedAnnotations;

/**
 * The listener frameworks that have an adapter. Their classes are referenced by name, because each framework is an
 * optional dependency.
 */
public enum ListenerType {
    KAFKA(
            "org.springframework.kafka.config.internalKafkaListenerEndpointRegistry",
            "org.springframework.kafka.annotation.KafkaListener",
            "org.springframework.kafka.annotation.KafkaHandler"),
    JMS(
            "org.springframework.jms.config.internalJmsListenerEndpointRegistry",
            "org.springframework.jms.annotation.JmsListener"),
    RABBIT(
            "org.springframework.amqp.rabbit.config.internalRabbitListenerEndpointRegistry",
            "org.springframework.amqp.rabbit.annotation.RabbitListener",
            "org.springframework.amqp.rabbit.annotation.RabbitHandler");

    /** Marks an endpoint registry that installs its adapter in each container that it creates. */
    public interface AdaptingRegistry {}

    private final String registryBeanName;

    @SuppressWarnings("ImmutableEnumChecker") // The list is unmodifiable.
    private final List<String> annotationNames;

    ListenerType(String registryBeanName, String... annotationNames) {
        this.registryBeanName = registryBeanName;
        this.annotationNames = List.of(annotationNames);
    }

    public String getRegistryBeanName() {
        return registryBeanName;
    }

    /** Returns the framework whose annotation is on {@code method}, directly or as a meta-annotation. */
    public static Optional<ListenerType> findByMethod(Method method) {
        MergedAnnotations annotations = MergedAnnotations.from(method, MergedAnnotations.SearchStrategy.TYPE_HIERARCHY);
        return Stream.of(values())
                .filter(type -> type.annotationNames.stream().anyMatch(annotations::isPresent))
                .findFirst();
    }
}
