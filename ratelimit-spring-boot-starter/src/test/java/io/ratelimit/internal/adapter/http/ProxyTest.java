package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.netty.channel.unix.DomainSocketAddress;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.Nginx;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.boot.web.server.WebServerFactoryCustomizer;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.util.StringUtils;
import reactor.netty.http.server.ProxyProtocolSupportType;

/** Tests which client address is used as a request's key, for each server and each proxy configuration. */
@ExtendWith(OutputCaptureExtension.class)
@Tag("server")
class ProxyTest {
    private static final String FORWARDED_FOR = "X-Forwarded-For";
    private static final String CLIENT_ADDRESS = "203.0.113.1";
    private static final String FORGED_ADDRESS = "192.0.2.66";
    private static final String BALANCER_ADDRESS = "198.51.100.9";
    private static final String PEER_ADDRESS = "127.0.0.1";
    private static final String KUBERNETES_PROPERTY = "spring.main.cloud-platform=kubernetes";
    private static final String LIMIT_PROPERTIES = """
            ratelimit.limits.api.paths=/**
            ratelimit.limits.api.limit=1
            ratelimit.limits.api.window=1h
            """;
    private static final Map<String, String> PROPERTY_BY_STRATEGY = Map.of(
            "none", "",
            "platform", KUBERNETES_PROPERTY,
            "native", "server.forward-headers-strategy=native",
            "web-server", "server.request.header.forwarded.strategy=web-server",
            "framework", "server.request.header.forwarded.strategy=framework");

    /**
     * Test scenarios. The columns are the forwarded header strategy, the trusted proxies, the expected address behind
     * one proxy, and the expected address behind a proxy and a load balancer.
     */
    private static final String[][] PROXY_SCENARIOS = {
        {"none", "", PEER_ADDRESS, PEER_ADDRESS},
        {"none", PEER_ADDRESS, CLIENT_ADDRESS, BALANCER_ADDRESS},
        {"none", PEER_ADDRESS + "," + BALANCER_ADDRESS, CLIENT_ADDRESS, CLIENT_ADDRESS},
        {"platform", "", CLIENT_ADDRESS, BALANCER_ADDRESS},
        {"platform", BALANCER_ADDRESS, CLIENT_ADDRESS, CLIENT_ADDRESS},
        {"native", BALANCER_ADDRESS, CLIENT_ADDRESS, CLIENT_ADDRESS},
        {"web-server", "", CLIENT_ADDRESS, BALANCER_ADDRESS},
        {"framework", "", CLIENT_ADDRESS, BALANCER_ADDRESS},
        {"framework", BALANCER_ADDRESS, PEER_ADDRESS, PEER_ADDRESS},
        {"framework", PEER_ADDRESS + "," + BALANCER_ADDRESS, CLIENT_ADDRESS, CLIENT_ADDRESS}
    };

    static Stream<Arguments> provideProxyScenarios() {
        return Stream.of(Server.values())
                .flatMap(server -> Stream.of(PROXY_SCENARIOS)
                        .filter(row -> !server.name().startsWith("REACTIVE") || row[0].equals("platform"))
                        .map(row -> Arguments.of(server, row[0], row[1], row[2], row[3])));
    }

    private static TestApp startApp(Server server, String... properties) {
        return server.start(
                List.of(WebCases.WildcardController.class), StringUtils.addStringToArray(properties, LIMIT_PROPERTIES));
    }

    /** Sends a request with {@code headers}, and returns the addresses whose buckets were charged. */
    private static List<String> sendAndGetCountedAddresses(TestApp app, TestHttpClient http, String... headers) {
        assertThat(http.get("/", headers).status()).isEqualTo(200);
        return resetCountedAddresses(app);
    }

    private static List<String> resetCountedAddresses(TestApp app) {
        return Stream.of(CLIENT_ADDRESS, FORGED_ADDRESS, BALANCER_ADDRESS, PEER_ADDRESS)
                .filter(address -> app.getBean(RateLimiter.class).reset("api", address))
                .toList();
    }

    @ParameterizedTest
    @MethodSource("provideProxyScenarios")
    void clientCannotSpoofAddress(
            Server server,
            String strategy,
            String trustedProxies,
            String expectedWithoutBalancer,
            String expectedWithBalancer) {
        try (TestApp app = startApp(
                server,
                PROPERTY_BY_STRATEGY.get(strategy),
                trustedProxies.isEmpty() ? "" : "ratelimit.trusted-proxies=" + trustedProxies)) {
            for (String forgedPrefix : List.of("", FORGED_ADDRESS + ", ", FORGED_ADDRESS + ", 10.0.0.1, ")) {
                assertThat(sendAndGetCountedAddresses(
                                app, app.getHttpClient(), FORWARDED_FOR, forgedPrefix + CLIENT_ADDRESS))
                        .as(forgedPrefix)
                        .containsExactly(expectedWithoutBalancer);
                assertThat(sendAndGetCountedAddresses(
                                app,
                                app.getHttpClient(),
                                FORWARDED_FOR,
                                forgedPrefix + CLIENT_ADDRESS + ", " + BALANCER_ADDRESS))
                        .as(forgedPrefix)
                        .containsExactly(expectedWithBalancer);
            }
            assertThat(sendAndGetCountedAddresses(
                            app, app.getHttpClient(), FORWARDED_FOR, FORGED_ADDRESS, FORWARDED_FOR, CLIENT_ADDRESS))
                    .containsExactly(expectedWithoutBalancer);
            assertThat(sendAndGetCountedAddresses(
                            app,
                            app.getHttpClient(),
                            FORWARDED_FOR,
                            CLIENT_ADDRESS,
                            "Forwarded",
                            "for=" + FORGED_ADDRESS,
                            "X-Real-IP",
                            FORGED_ADDRESS))
                    .containsExactly(expectedWithoutBalancer);
        }
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, framework", "JETTY, framework", "NETTY, framework", "JETTY, web-server", "NETTY, web-server"})
    void readsRfc7239HeaderWhenSpringBootIsConfiguredForIt(Server server, String strategy) {
        try (TestApp app = startApp(
                server, PROPERTY_BY_STRATEGY.get(strategy), "server.request.header.forwarded.naming=rfc-7239")) {
            assertThat(sendAndGetCountedAddresses(
                            app,
                            app.getHttpClient(),
                            "Forwarded",
                            "for=" + FORGED_ADDRESS + ", for=" + CLIENT_ADDRESS + ";proto=https",
                            FORWARDED_FOR,
                            FORGED_ADDRESS))
                    .containsExactly(CLIENT_ADDRESS);
            assertThat(sendAndGetCountedAddresses(app, app.getHttpClient(), FORWARDED_FOR, FORGED_ADDRESS))
                    .containsExactly(PEER_ADDRESS);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void readsOnlyConfiguredClientAddressHeader(Server server) {
        try (TestApp app = startApp(server, KUBERNETES_PROPERTY, "ratelimit.client-address-header=CF-Connecting-IP")) {
            assertThat(sendAndGetCountedAddresses(
                            app,
                            app.getHttpClient(),
                            "CF-Connecting-IP",
                            CLIENT_ADDRESS,
                            FORWARDED_FOR,
                            FORGED_ADDRESS))
                    .containsExactly(CLIENT_ADDRESS);
        }
    }

    @Test
    void warnsOnceAboutUnconfiguredClientAddressHeader(CapturedOutput output) {
        try (TestApp app = startApp(Server.TOMCAT, "ratelimit.trusted-proxies=" + PEER_ADDRESS)) {
            assertThat(app.getHttpClient().collectStatuses(3, "/", "X-Real-IP", CLIENT_ADDRESS))
                    .containsExactly(200, 429, 429);
            assertThat(output.getOut()).containsOnlyOnce("ratelimit.client-address-header");
        }
    }

    @Test
    void clientAddressHeaderWithoutTrustedProxiesFailsStartup() {
        assertThatThrownBy(() -> startApp(Server.TOMCAT, "ratelimit.client-address-header=X-Real-IP"))
                .rootCause()
                .hasMessageContainingAll("X-Real-IP", "trusted-proxies");
    }

    @Test
    void respectsTomcatRemoteIpHeader() {
        try (TestApp app = startApp(Server.TOMCAT, "server.tomcat.remoteip.remote-ip-header=X-Real-IP")) {
            assertThat(sendAndGetCountedAddresses(
                            app, app.getHttpClient(), "X-Real-IP", CLIENT_ADDRESS, FORWARDED_FOR, FORGED_ADDRESS))
                    .containsExactly(CLIENT_ADDRESS);
        }
    }

    @Test
    void respectsNarrowerTomcatInternalProxies() {
        try (TestApp app =
                startApp(Server.TOMCAT, KUBERNETES_PROPERTY, "server.tomcat.remoteip.internal-proxies=10.0.0.5/32")) {
            assertThat(sendAndGetCountedAddresses(app, app.getHttpClient(), FORWARDED_FOR, FORGED_ADDRESS))
                    .containsExactly(PEER_ADDRESS);
        }
    }

    /**
     * Starts an nginx proxy for {@code upstream} that appends the client address to {@code X-Forwarded-For}. Tests
     * simulate the client address with the {@code X-Test-Client} header.
     */
    static Nginx startNginx(String upstream) throws IOException {
        return new Nginx("""
                set_real_ip_from 127.0.0.1;
                real_ip_header X-Test-Client;
                location / {
                  proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                  proxy_set_header Host $host;
                  proxy_pass http://%s;
                }
                """.formatted(upstream));
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void eachClientHasOneBucketBehindNginx(Server server) throws IOException {
        try (TestApp app = startApp(server, KUBERNETES_PROPERTY);
                Nginx nginx = startNginx("127.0.0.1:" + app.getHttpClient().getPort())) {
            assertThat(IntStream.range(0, 3)
                            .map(i -> nginx.createHttpClient()
                                    .get("/", "X-Test-Client", CLIENT_ADDRESS, FORWARDED_FOR, "192.0.2." + i)
                                    .status()))
                    .containsExactly(200, 429, 429);
            assertThat(nginx.createHttpClient()
                            .get("/", "X-Test-Client", "203.0.113.2")
                            .status())
                    .isEqualTo(200);
        }
    }

    @Test
    void treatsUnixSocketPeerAsLoopback(@TempDir Path directory) throws IOException {
        Path socketPath = directory.resolve("s");
        TestApp app = Server.NETTY.start(
                List.of(WebCases.WildcardController.class, UnixSocketConfiguration.class),
                LIMIT_PROPERTIES,
                "socket=" + socketPath,
                "ratelimit.trusted-proxies=" + PEER_ADDRESS);
        try (app;
                Nginx nginx = startNginx("unix:" + socketPath + ":")) {
            assertThat(Stream.of(CLIENT_ADDRESS, CLIENT_ADDRESS, "203.0.113.2")
                            .map(client -> nginx.createHttpClient()
                                    .get("/", "X-Test-Client", client)
                                    .status()))
                    .containsExactly(200, 429, 200);
        }
    }

    @Test
    void usesProxyProtocolAddressAsPeer() throws IOException {
        try (TestApp app = Server.NETTY.start(
                        List.of(WebCases.WildcardController.class, ProxyProtocolConfiguration.class),
                        LIMIT_PROPERTIES,
                        KUBERNETES_PROPERTY);
                Socket socket = new Socket(
                        InetAddress.getLoopbackAddress(), app.getHttpClient().getPort())) {
            socket.getOutputStream()
                    .write(
                            "PROXY TCP4 %s 10.0.0.1 1234 80\r\nGET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n%s: %s\r\n\r\n"
                                    .formatted(CLIENT_ADDRESS, FORWARDED_FOR, FORGED_ADDRESS)
                                    .getBytes(UTF_8));

            assertThat(new String(socket.getInputStream().readAllBytes(), UTF_8))
                    .startsWith("HTTP/1.1 200");
            assertThat(resetCountedAddresses(app)).containsExactly(CLIENT_ADDRESS);
        }
    }

    static class UnixSocketConfiguration {
        @Bean
        WebServerFactoryCustomizer<NettyReactiveWebServerFactory> socket(Environment environment) {
            return factory -> factory.addServerCustomizers(
                    server -> server.bindAddress(() -> new DomainSocketAddress(environment.getProperty("socket"))));
        }
    }

    static class ProxyProtocolConfiguration {
        @Bean
        WebServerFactoryCustomizer<NettyReactiveWebServerFactory> proxyProtocol() {
            return factory -> factory.addServerCustomizers(server -> server.proxyProtocol(ProxyProtocolSupportType.ON));
        }
    }
}
