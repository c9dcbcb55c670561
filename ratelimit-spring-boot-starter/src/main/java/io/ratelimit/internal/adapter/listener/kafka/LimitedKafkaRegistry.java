package io.ratelimit.internal.adapter.listener.kafka;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.internal.adapter.listener.ListenerLimits;
import io.ratelimit.internal.adapter.listener.ListenerType;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.Properties;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.core.KotlinDetector;
import org.springframework.kafka.config.KafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpoint;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.config.MethodKafkaListenerEndpoint;
import org.springframework.kafka.config.MultiMethodKafkaListenerEndpoint;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.BatchInterceptor;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.CompositeBatchInterceptor;
import org.springframework.kafka.listener.CompositeRecordInterceptor;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaListenerErrorHandler;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.listener.RecordInterceptor;
import org.springframework.kafka.listener.adapter.AdapterUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * Installs the adapter in every Kafka container, because a listener without a limit of its own can still call a
 * rate-limited method or host.
 */
public final class LimitedKafkaRegistry extends KafkaListenerEndpointRegistry implements ListenerType.AdaptingRegistry {
    private final ObjectProvider<ListenerLimits> limits;
    private final Supplier<RateLimitEngine> engine;

    public LimitedKafkaRegistry(ObjectProvider<ListenerLimits> limits, ObjectProvider<RateLimitEngine> engineProvider) {
        this.limits = limits;
        this.engine = SingletonSupplier.of(() -> {
            engineProvider.getObject().addObserver(new PollDelayObserver());
            return engineProvider.getObject();
        });
    }

    @Override
    @SuppressWarnings("unchecked") // The adapter does not read keys or values.
    protected MessageListenerContainer createListenerContainer(
            KafkaListenerEndpoint endpoint, KafkaListenerContainerFactory<?> factory) {
        RedeliveryQueue redeliveryQueue = new RedeliveryQueue(engine.get().getTicker());
        if (endpoint instanceof MethodKafkaListenerEndpoint<?, ?> methodEndpoint) {
            KafkaListenerErrorHandler handler = SpringInternals.getField(methodEndpoint, "errorHandler");
            if (handler != null || isAsynchronous(methodEndpoint)) {
                methodEndpoint.setErrorHandler(new MethodErrorHandler(handler, redeliveryQueue));
            }
        }
        MessageListenerContainer createdContainer = super.createListenerContainer(endpoint, factory);
        if (createdContainer instanceof AbstractMessageListenerContainer<?, ?> container) {
            installAdapter((AbstractMessageListenerContainer<Object, Object>) container, redeliveryQueue);
        }
        if (endpoint instanceof MethodKafkaListenerEndpoint<?, ?> methodEndpoint) {
            findUnsupportedSetting(methodEndpoint, createdContainer)
                    .ifPresent(reason -> limits.getObject()
                            .requireFallbacks(AopProxyUtils.ultimateTargetClass(methodEndpoint.getBean()), reason));
        }
        return createdContainer;
    }

    private static boolean isAsynchronous(MethodKafkaListenerEndpoint<?, ?> endpoint) {
        Stream<Method> methods = endpoint instanceof MultiMethodKafkaListenerEndpoint<?, ?> multiMethodEndpoint
                ? multiMethodEndpoint.getMethods().stream()
                : Stream.ofNullable(endpoint.getMethod());
        return methods.anyMatch(method ->
                AdapterUtils.isAsyncReply(method.getReturnType()) || KotlinDetector.isSuspendingFunction(method));
    }

    private static Optional<String> findUnsupportedSetting(
            MethodKafkaListenerEndpoint<?, ?> endpoint, MessageListenerContainer container) {
        if (!(container instanceof AbstractMessageListenerContainer<?, ?>)) {
            return Optional.of("its container is a " + container.getClass().getName());
        }
        if (SpringInternals.getField(endpoint, "batchToRecordAdapter") != null) {
            return Optional.of("its BatchToRecordAdapter recovers each record that fails");
        }
        ContainerProperties properties = container.getContainerProperties();
        return properties.getKafkaAwareTransactionManager() != null
                        && (properties.isAsyncAcks() || isAsynchronous(endpoint))
                ? Optional.of("it is acknowledged asynchronously in a container that has a transaction manager")
                : Optional.empty();
    }

    private void installAdapter(
            AbstractMessageListenerContainer<Object, Object> container, RedeliveryQueue redeliveryQueue) {
        ContainerProperties properties = container.getContainerProperties();
        DeliveryListener<?> listener =
                DeliveryListener.of(requireNonNull(properties.getMessageListener()), redeliveryQueue);
        // The advice chain has already been applied to the listener. Clearing the chain prevents setMessageListener
        // from applying it again.
        properties.setAdviceChain();
        properties.setMessageListener(listener);

        boolean transactional = RecordingTransactionManager.wrapTransactionManager(properties);
        CommonErrorHandler errorHandler = new DeferringErrorHandler(
                requireNonNullElseGet(
                        container.getCommonErrorHandler(),
                        () -> transactional ? new RollbackErrorHandler() : new DefaultErrorHandler()),
                new RecordRewinder(engine.get(), properties.isAsyncAcks() || listener.isAsyncReplies()));
        container.setCommonErrorHandler(errorHandler);

        // The getters of the interceptors are not public in Spring Kafka 3.
        PollInterceptor interceptor =
                new PollInterceptor(container, readMaxPollInterval(container).toNanos(), redeliveryQueue, errorHandler);
        RecordInterceptor<Object, Object> recordInterceptor = SpringInternals.getField(container, "recordInterceptor");
        BatchInterceptor<Object, Object> batchInterceptor = SpringInternals.getField(container, "batchInterceptor");
        container.setRecordInterceptor(
                recordInterceptor == null
                        ? interceptor
                        : new CompositeRecordInterceptor<>(recordInterceptor, interceptor));
        container.setBatchInterceptor(
                batchInterceptor == null
                        ? interceptor
                        : new CompositeBatchInterceptor<>(batchInterceptor, interceptor));
    }

    /**
     * Returns the effective {@code max.poll.interval.ms} of {@code container}. The listener's consumer properties take
     * precedence over the consumer factory's, which take precedence over Kafka's default.
     */
    private static Duration readMaxPollInterval(AbstractMessageListenerContainer<?, ?> container) {
        String propertyName = ConsumerConfig.MAX_POLL_INTERVAL_MS_CONFIG;
        Properties overrides = container.getContainerProperties().getKafkaConsumerProperties();
        ConsumerFactory<?, ?> factory = requireNonNull(SpringInternals.getField(container, "consumerFactory"));
        Object intervalMillis = Stream.of(
                        overrides.get(propertyName),
                        overrides.getProperty(propertyName),
                        factory.getConfigurationProperties().get(propertyName),
                        ConsumerConfig.configDef().defaultValues().get(propertyName))
                .filter(Objects::nonNull)
                .findFirst()
                .orElseThrow();
        return Duration.ofMillis(Long.parseLong(intervalMillis.toString().strip()));
    }
}
