package io.ratelimit.integrations;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.RabbitMq;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.rabbit.listener.api.RabbitListenerErrorHandler;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;

/** Runs the queue listener tests on a RabbitMQ process. The queue dead-letters each message that a listener rejects. */
class RabbitListenerTest extends QueueListenerCases {
    private RabbitMq broker;

    static class Listeners {
        @Autowired
        MessageRecorder recorder;

        @Bean
        Declarables queues(@Value("${queue}") String queueName) {
            return new Declarables(
                    QueueBuilder.durable(queueName)
                            .deadLetterExchange("")
                            .deadLetterRoutingKey("dead")
                            .build(),
                    QueueBuilder.durable("dead").build());
        }

        @Bean
        static RabbitListenerErrorHandler suppressingErrorHandler() {
            return (_, _, _, _) -> null;
        }

        @RabbitListener(queues = "${queue}", errorHandler = "${errorHandler:}")
        @RateLimited(name = "messages")
        public void consume(String message) {
            recorder.recordMessage("processed", message);
        }

        @RabbitListener(queues = "dead")
        public void consumeDeadLetter(String message) {
            recorder.recordMessage("dead", message);
        }
    }

    @BeforeAll
    void startBroker() throws IOException {
        broker = new RabbitMq();
    }

    @AfterAll
    void stopBroker() {
        if (broker != null) {
            broker.close();
        }
    }

    @Override
    IntegrationApp startApp(String... properties) {
        return IntegrationApp.start(
                "rabbit",
                List.of(MessageRecorder.class, Listeners.class),
                "queue=" + queueName,
                "spring.rabbitmq.host=127.0.0.1",
                "spring.rabbitmq.port=" + broker.getPort(),
                String.join("\n", properties));
    }

    @Override
    void sendMessage(IntegrationApp app, String message) {
        app.getBean(RabbitTemplate.class).convertAndSend(queueName, message);
    }

    @Override
    void stopContainers(IntegrationApp app) {
        app.getBean(RabbitListenerEndpointRegistry.class).stop();
    }

    @Override
    List<String> listSettings() {
        return List.of(
                "spring.rabbitmq.listener.type=simple",
                "spring.rabbitmq.listener.type=direct",
                "errorHandler=suppressingErrorHandler",
                "spring.rabbitmq.listener.simple.retry.enabled=true\nspring.rabbitmq.listener.simple.default-requeue-rejected=false");
    }
}
