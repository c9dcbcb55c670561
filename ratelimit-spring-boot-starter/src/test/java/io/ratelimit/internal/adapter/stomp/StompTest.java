package io.ratelimit.internal.adapter.stomp;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.servlet.ServletStack;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.messaging.handler.annotation.MessageMapping;
import org.springframework.messaging.simp.annotation.SendToUser;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.messaging.simp.stomp.StompHeaders;
import org.springframework.messaging.simp.stomp.StompSession;
import org.springframework.messaging.simp.stomp.StompSessionHandlerAdapter;
import org.springframework.stereotype.Controller;
import org.springframework.web.socket.WebSocketHttpHeaders;
import org.springframework.web.socket.client.standard.StandardWebSocketClient;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;
import org.springframework.web.socket.messaging.WebSocketStompClient;
import org.springframework.web.socket.server.standard.StandardWebSocketUpgradeStrategy;
import org.springframework.web.socket.server.support.DefaultHandshakeHandler;

/** Tests STOMP limits over a real WebSocket behind a proxy. The handshake determines the user. */
@Timeout(60)
@ExtendWith(OutputCaptureExtension.class)
class StompTest {
    @AutoClose
    private final TestApp app = Server.TOMCAT.start(
            List.of(BrokerConfiguration.class, ChatController.class, ServletStack.NativeApiController.class),
            "ratelimit.trusted-proxies=127.0.0.1",
            ActuatorClient.PROPERTIES);

    private final class Client extends StompSessionHandlerAdapter {
        private final BlockingQueue<String> receivedMessages = new LinkedBlockingQueue<>();
        private final StompSession session;

        Client(String headerName, String headerValue, String... subscriptions) {
            WebSocketHttpHeaders handshakeHeaders = new WebSocketHttpHeaders();
            handshakeHeaders.add(headerName, headerValue);
            session = new WebSocketStompClient(new StandardWebSocketClient())
                    .connectAsync("ws://127.0.0.1:" + app.getHttpClient().getPort() + "/ws", handshakeHeaders, this)
                    .orTimeout(10, TimeUnit.SECONDS)
                    .join();
            Stream.of(subscriptions).forEach(destination -> session.subscribe(destination, this));
        }

        List<String> sendMessages(int messageCount) throws InterruptedException {
            List<String> responses = new ArrayList<>();
            for (int i = 0; i < messageCount; i++) {
                session.send("/app/say", new byte[] {'x'});
                responses.add(receivedMessages.poll(5, TimeUnit.SECONDS));
            }
            return responses;
        }

        @Override
        public Type getPayloadType(StompHeaders headers) {
            return byte[].class;
        }

        @Override
        public void handleFrame(StompHeaders headers, Object payload) {
            receivedMessages.add(new String((byte[]) payload, UTF_8));
        }
    }

    @ParameterizedTest
    @CsvSource({"X-User, alice, bob", "X-Forwarded-For, 203.0.113.1, 203.0.113.2"})
    void limitsEachSenderAndSendsRejectionToErrorQueue(
            String headerName, String firstSender, String secondSender, CapturedOutput output)
            throws InterruptedException {
        for (String sender : List.of(firstSender, secondSender)) {
            Client client = new Client(headerName, sender, "/user/queue/said", "/user/queue/errors");
            List<String> responses = client.sendMessages(3);

            assertThat(responses).startsWith("said", "said");
            assertThat(responses.get(2)).contains("\"code\":\"RATE_LIMIT_EXCEEDED\"", "\"retryAfter\":30");

            assertThat(client.session.isConnected()).isTrue();
        }
        assertThat(output.getOut()).doesNotContain("ERROR");
    }

    @Test
    void rejectionReachesRemainingErrorSubscription() throws InterruptedException {
        Client client = new Client("X-User", "grace", "/user/queue/said", "/user/queue/errors");
        client.session.subscribe("/user/queue/errors", client).unsubscribe();

        assertThat(client.sendMessages(4).getLast()).contains("RATE_LIMIT_EXCEEDED");
        assertThat(client.session.isConnected()).isTrue();
    }

    @Test
    void clientWithoutErrorSubscriptionReceivesErrorFrame(CapturedOutput output) throws InterruptedException {
        assertThat(new Client("X-User", "carol", "/user/queue/said")
                        .sendMessages(3)
                        .get(2))
                .contains("RATE_LIMIT_EXCEEDED", "\"retryAfter\":30");
        assertThat(output.getOut()).doesNotContain("ERROR");
    }

    @Test
    void oneSenderCannotBlockAllThreads() throws InterruptedException {

        List<Client> connections = Stream.generate(() -> new Client("X-User", "dave", "/user/queue/errors"))
                .limit(12)
                .toList();
        connections.forEach(client -> client.session.send("/app/paced", new byte[0]));
        await().until(() -> connections.stream()
                                .filter(client -> !client.receivedMessages.isEmpty())
                                .count()
                        + app.getClock().getPendingTimerCount()
                == 11);

        assertThat(new Client("X-User", "erin", "/user/queue/said").sendMessages(1))
                .containsExactly("said");
    }

    @ParameterizedTest
    @CsvSource({"X-User, frank, user:frank", "X-Forwarded-For, 203.0.113.1, 203.0.113.0/24"})
    void listsApplyToOpenConnection(String headerName, String sender, String entry) throws InterruptedException {
        ActuatorClient.of(app).post("_allowlist", "{'entry': '" + entry + "'}");
        Client client = new Client(headerName, sender, "/user/queue/said", "/user/queue/errors");
        assertThat(client.sendMessages(4)).containsOnly("said");

        ActuatorClient.of(app).post("_denylist", "{'entry': '" + entry + "'}");

        assertThat(client.sendMessages(1).getFirst()).contains("\"code\":\"DENIED\"");
        await().until(() -> !client.session.isConnected());
        assertThatThrownBy(() -> new Client(headerName, sender)).hasStackTraceContaining("403");
    }

    @EnableWebSocketMessageBroker
    static class BrokerConfiguration implements WebSocketMessageBrokerConfigurer {
        @Override
        public void registerStompEndpoints(StompEndpointRegistry registry) {
            registry.setPreserveReceiveOrder(true)
                    .addEndpoint("/ws")
                    // Jetty is also on the class path, so Spring would select Jetty's upgrade strategy by default.
                    .setHandshakeHandler(new DefaultHandshakeHandler(new StandardWebSocketUpgradeStrategy()));
        }

        @Override
        public void configureMessageBroker(MessageBrokerRegistry registry) {
            registry.setApplicationDestinationPrefixes("/app").enableSimpleBroker("/queue");
        }
    }

    @Controller
    static class ChatController {
        @MessageMapping("/paced")
        @RateLimited(limit = 1, window = "1s", maxWait = "1h")
        public void handlePacedMessage() {}

        @MessageMapping("/say")
        @SendToUser("/queue/said")
        @RateLimited(limit = 2, window = "1m")
        public String handleChatMessage() {
            return "said";
        }
    }
}
