package io.ratelimit.integrations;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.Servers;
import java.util.List;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.config.JmsListenerEndpointRegistry;
import org.springframework.jms.core.JmsTemplate;

/**
 * Runs the queue listener tests on an embedded Artemis broker that all applications share. The broker dead-letters a
 * message after its second delivery attempt.
 */
class JmsListenerTest extends QueueListenerCases {
    private final EmbeddedActiveMQ broker = new EmbeddedActiveMQ();
    private final String url = "tcp://127.0.0.1:" + Servers.findFreePort();

    static class Listeners {
        @Autowired
        MessageRecorder recorder;

        @JmsListener(destination = "${queue}")
        @RateLimited(name = "messages")
        public void consume(String message) {
            recorder.recordMessage("processed", message);
        }

        @JmsListener(destination = "dead")
        public void consumeDeadLetter(String message) {
            recorder.recordMessage("dead", message);
        }
    }

    @BeforeAll
    void startBroker() throws Exception {
        AddressSettings settings =
                new AddressSettings().setMaxDeliveryAttempts(2).setDeadLetterAddress(SimpleString.of("dead"));
        broker.setConfiguration(new ConfigurationImpl()
                        .setPersistenceEnabled(false)
                        .setSecurityEnabled(false)
                        .setJMXManagementEnabled(false)
                        .addAcceptorConfiguration("tcp", url)
                        .addAddressSetting("#", settings))
                .start();
    }

    @AfterAll
    void stopBroker() throws Exception {
        broker.stop();
    }

    @Override
    IntegrationApp startApp(String... properties) {
        return IntegrationApp.start(
                "jms|artemis",
                List.of(MessageRecorder.class, Listeners.class),
                "queue=" + queueName,
                "spring.artemis.mode=native",
                "spring.artemis.broker-url=" + url,
                "spring.jms.listener.receive-timeout=100ms",
                String.join("\n", properties));
    }

    @Override
    void sendMessage(IntegrationApp app, String message) {
        app.getBean(JmsTemplate.class).convertAndSend(queueName, message);
    }

    @Override
    void stopContainers(IntegrationApp app) {
        app.getBean(JmsListenerEndpointRegistry.class).stop();
    }

    @Override
    List<String> listSettings() {
        String nonTransactedPrefix =
                "spring.jms.listener.session.transacted=false\nspring.jms.listener.session.acknowledge-mode=";
        return List.of(
                "spring.jms.listener.session.transacted=true",
                nonTransactedPrefix + "client",
                nonTransactedPrefix + "auto");
    }
}
