package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.listener.ListenerType;
import io.ratelimit.internal.adapter.listener.RegistryReplacer;
import io.ratelimit.internal.adapter.listener.jms.LimitedJmsRegistry;
import io.ratelimit.internal.adapter.listener.kafka.LimitedKafkaRegistry;
import io.ratelimit.internal.adapter.listener.rabbit.LimitedRabbitRegistry;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jms.config.JmsListenerEndpointRegistry;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;

/** Applies limits to the Kafka, JMS and RabbitMQ listeners, for each of these frameworks that is present. */
@Configuration(proxyBeanMethods = false)
final class ListenerConfiguration {

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(KafkaListenerEndpointRegistry.class)
    static final class WithKafka {
        @Bean("io.ratelimit.kafkaRegistryReplacer")
        static RegistryReplacer kafkaRegistryReplacer() {
            return new RegistryReplacer(ListenerType.KAFKA, LimitedKafkaRegistry.class);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(JmsListenerEndpointRegistry.class)
    static final class WithJms {
        @Bean("io.ratelimit.jmsRegistryReplacer")
        static RegistryReplacer jmsRegistryReplacer() {
            return new RegistryReplacer(ListenerType.JMS, LimitedJmsRegistry.class);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(RabbitListenerEndpointRegistry.class)
    static final class WithRabbit {
        @Bean("io.ratelimit.rabbitRegistryReplacer")
        static RegistryReplacer rabbitRegistryReplacer() {
            return new RegistryReplacer(ListenerType.RABBIT, LimitedRabbitRegistry.class);
        }
    }
}
