package io.ratelimit.internal.adapter.listener.kafka;

import org.jspecify.annotations.Nullable;
import org.springframework.kafka.core.KafkaResourceHolder;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.transaction.KafkaAwareTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Records each transaction of a container in the {@link PollContext} of the current thread, so that a deferral can mark
 * the transaction as rollback-only. Throwing an exception would also cause a rollback, but the container would log an
 * error.
 */
sealed class RecordingTransactionManager implements PlatformTransactionManager {
    private final PlatformTransactionManager delegate;

    private RecordingTransactionManager(PlatformTransactionManager delegate) {
        this.delegate = delegate;
    }

    /**
     * Wraps the transaction manager in {@code properties}. Returns false if the container has no transaction manager.
     */
    @SuppressWarnings("removal") // The transactionManager property is deprecated, but containers still use it.
    static boolean wrapTransactionManager(ContainerProperties properties) {
        KafkaAwareTransactionManager<?, ?> kafkaManager = properties.getKafkaAwareTransactionManager();
        PlatformTransactionManager manager = kafkaManager != null ? kafkaManager : properties.getTransactionManager();
        if (manager instanceof KafkaAwareTransactionManager<?, ?> kafkaAwareManager) {
            properties.setKafkaAwareTransactionManager(new KafkaAware<>(kafkaAwareManager));
        } else if (manager != null) {
            properties.setTransactionManager(new RecordingTransactionManager(manager));
        }
        return manager != null;
    }

    @Override
    public TransactionStatus getTransaction(@Nullable TransactionDefinition definition) {
        TransactionStatus status = delegate.getTransaction(definition);
        PollContext poll = PollContext.findLatest();
        if (poll != null) {
            poll.transaction = status;
        }
        return status;
    }

    @Override
    public void commit(TransactionStatus status) {
        delegate.commit(status);
    }

    @Override
    public void rollback(TransactionStatus status) {
        delegate.rollback(status);
    }

    private static final class KafkaAware<K, V> extends RecordingTransactionManager
            implements KafkaAwareTransactionManager<K, V> {
        private final KafkaAwareTransactionManager<K, V> kafkaDelegate;

        KafkaAware(KafkaAwareTransactionManager<K, V> delegate) {
            super(delegate);
            this.kafkaDelegate = delegate;
        }

        /**
         * Flushes the producer before a rollback-only transaction is rolled back. The rollback would otherwise fail the
         * records in the producer's buffer, and {@code KafkaTemplate} would log each of them as an error.
         */
        @Override
        public void commit(TransactionStatus status) {
            if (status.isRollbackOnly()
                    && TransactionSynchronizationManager.getResource(getProducerFactory())
                            instanceof KafkaResourceHolder<?, ?> holder) {
                holder.getProducer().flush();
            }
            super.commit(status);
        }

        @Override
        public ProducerFactory<K, V> getProducerFactory() {
            return kafkaDelegate.getProducerFactory();
        }
    }
}
