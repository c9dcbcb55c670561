package io.ratelimit.integrations;

import jakarta.annotation.PreDestroy;
import java.util.UUID;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaListenerErrorHandler;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Common configurations of Kafka listener container factories. Each factory reports its failures to the
 * {@link MessageRecorder}.
 */
class KafkaFactories {
    private final ConsumerFactory<Object, Object> consumerFactory;
    private final MessageRecorder recorder;
    private final DefaultKafkaProducerFactory<Object, Object> transactionalProducerFactory;

    KafkaFactories(
            ConsumerFactory<Object, Object> consumerFactory,
            ProducerFactory<Object, Object> producerFactory,
            MessageRecorder recorder) {
        this.consumerFactory = consumerFactory;
        this.recorder = recorder;
        this.transactionalProducerFactory =
                new DefaultKafkaProducerFactory<>(producerFactory.getConfigurationProperties());
        transactionalProducerFactory.setTransactionIdPrefix(UUID.randomUUID() + "-");
    }

    void sendInTransaction(String topic, String message) {
        new KafkaTemplate<>(transactionalProducerFactory).send(topic, message);
    }

    @PreDestroy
    void closeProducers() {
        transactionalProducerFactory.destroy();
    }

    private ConcurrentKafkaListenerContainerFactory<Object, Object> createFactory(DefaultErrorHandler handler) {
        ConcurrentKafkaListenerContainerFactory<Object, Object> factory =
                new ConcurrentKafkaListenerContainerFactory<>();
        factory.setConsumerFactory(consumerFactory);
        factory.setCommonErrorHandler(handler);
        return factory;
    }

    private DefaultErrorHandler createHandler(int retryCount) {
        return new DefaultErrorHandler(
                (_, failure) -> recorder.getFailures().add(failure), new FixedBackOff(0, retryCount));
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<Object, Object> noRetries() {
        return createFactory(createHandler(0));
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<Object, Object> twoRetries() {
        return createFactory(createHandler(2));
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<Object, Object> noSeeks() {
        DefaultErrorHandler handler = createHandler(0);
        handler.setSeekAfterError(false);
        return createFactory(handler);
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<Object, Object> asyncAcks() {
        ConcurrentKafkaListenerContainerFactory<Object, Object> factory = noSeeks();
        factory.getContainerProperties().setAckMode(ContainerProperties.AckMode.MANUAL);
        factory.getContainerProperties().setAsyncAcks(true);
        return factory;
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<Object, Object> transactional() {
        ConcurrentKafkaListenerContainerFactory<Object, Object> factory = createFactory(null);
        factory.getContainerProperties()
                .setKafkaAwareTransactionManager(new KafkaTransactionManager<>(transactionalProducerFactory));
        factory.setAfterRollbackProcessor(new DefaultAfterRollbackProcessor<>(
                (_, failure) -> recorder.getFailures().add(failure), new FixedBackOff(0, 1)));
        return factory;
    }

    @Bean
    KafkaListenerErrorHandler suppressingErrorHandler() {
        return (_, failure) -> {
            recorder.getFailures().add(failure);
            return null;
        };
    }
}
