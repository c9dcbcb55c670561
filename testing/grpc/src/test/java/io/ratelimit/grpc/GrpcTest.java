package io.ratelimit.grpc;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.grpc.Channel;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.stub.BlockingClientCall;
import io.grpc.stub.MetadataUtils;
import io.grpc.testing.protobuf.SimpleRequest;
import io.grpc.testing.protobuf.SimpleResponse;
import io.grpc.testing.protobuf.SimpleServiceGrpc;
import io.ratelimit.Permit;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.Nginx;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.Servers;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.grpc.client.GrpcChannelFactory;
import org.springframework.grpc.server.GlobalServerInterceptor;
import org.springframework.grpc.server.security.AuthenticationProcessInterceptor;
import org.springframework.grpc.server.security.GrpcSecurity;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.authentication.configuration.EnableGlobalAuthentication;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.util.ClassUtils;

/** Tests Spring Boot's gRPC server and client on loopback. */
@Timeout(60)
class GrpcTest {
    private static final SimpleRequest REQUEST = SimpleRequest.getDefaultInstance();
    private static final Metadata.Key<String> PUSHBACK =
            Metadata.Key.of("grpc-retry-pushback-ms", Metadata.ASCII_STRING_MARSHALLER);
    private static final String FORWARDED_FOR = "X-Forwarded-For";

    private final ManualTicker clock = new ManualTicker(Instant.parse("2027-01-01T00:00:00Z"));
    private final int port = Servers.findFreePort();
    private ConfigurableApplicationContext context;
    private Channel channel;

    @EnableAutoConfiguration
    @EnableGlobalAuthentication
    @Import(EchoService.class)
    static class Application {
        @Bean
        UserDetailsService users() {
            return name -> User.withUsername(name)
                    .password("{noop}secret")
                    .roles("USER")
                    .build();
        }

        @Bean
        @GlobalServerInterceptor
        AuthenticationProcessInterceptor security(GrpcSecurity grpcSecurity) throws Exception {
            return grpcSecurity
                    .authorizeRequests(requests -> requests.allRequests().permitAll())
                    .httpBasic(Customizer.withDefaults())
                    .build();
        }
    }

    private void startServer(String... properties) {
        context = new SpringApplicationBuilder(Application.class)
                .bannerMode(Banner.Mode.OFF)
                .initializers(
                        startingContext -> startingContext.getBeanFactory().registerSingleton("clock", clock))
                .properties(
                        "spring.grpc.server.address=127.0.0.1",
                        "spring.grpc.server.port=" + port,
                        "spring.grpc.server.shutdown.grace-period=0",
                        "ratelimit.store=memory",
                        "ratelimit.trusted-proxies=127.0.0.1",
                        "ratelimit.limits.exports.limit=2",
                        "ratelimit.limits.exports.window=1h")
                .properties(properties)
                .run();
        channel = context.getBean(GrpcChannelFactory.class).createChannel("127.0.0.1:" + port);
    }

    @AfterEach
    void stopServer() {
        context.close();
    }

    private SimpleServiceGrpc.SimpleServiceBlockingV2Stub createStub(String... headers) {
        Metadata metadata = new Metadata();
        for (int i = 0; i < headers.length; i += 2) {
            metadata.put(Metadata.Key.of(headers[i], Metadata.ASCII_STRING_MARSHALLER), headers[i + 1]);
        }
        return SimpleServiceGrpc.newBlockingV2Stub(channel)
                .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(metadata));
    }

    private SimpleServiceGrpc.SimpleServiceBlockingV2Stub createUserStub(String user) {
        return createStub("Authorization", TestHttpClient.buildBasicAuthorization(user, "secret"));
    }

    private static Code getCode(ThrowingCallable call) {
        Throwable failure = catchThrowable(call);
        return failure == null ? Code.OK : Status.fromThrowable(failure).getCode();
    }

    private static List<Code> sendUnaryCalls(int callCount, SimpleServiceGrpc.SimpleServiceBlockingV2Stub stub) {
        return Stream.generate(() -> getCode(() -> stub.unaryRpc(REQUEST)))
                .limit(callCount)
                .toList();
    }

    private static BlockingClientCall<SimpleRequest, SimpleResponse> openStream(
            SimpleServiceGrpc.SimpleServiceBlockingV2Stub stub) throws Exception {
        BlockingClientCall<SimpleRequest, SimpleResponse> stream = stub.bidiStreamingRpc();
        stream.write(REQUEST);
        stream.read();
        return stream;
    }

    @Test
    void unaryCallsAreLimitedForEachUserAndAddress() {
        startServer();
        assertThat(List.of(
                        createUserStub("alice"),
                        createUserStub("bob"),
                        createStub(),
                        createStub(FORWARDED_FOR, "203.0.113.1")))
                .allSatisfy(stub ->
                        assertThat(sendUnaryCalls(3, stub)).containsExactly(Code.OK, Code.OK, Code.RESOURCE_EXHAUSTED));

        Throwable rejection = catchThrowable(() -> createStub().unaryRpc(REQUEST));

        assertThat(Status.fromThrowable(rejection).getDescription()).isEqualTo("Rate limit 'unary' exceeded");
        assertThat(Status.trailersFromThrowable(rejection).get(PUSHBACK)).isEqualTo("30000");
    }

    @Test
    void streamingCallIsLimitedByHeaderAndRejectionInOnErrorIsConverted() {
        startServer();
        assertThat(Stream.of("acme", "acme", "globex", "initech")
                        .map(tenant -> catchThrowable(() -> createStub("X-Tenant", tenant)
                                .serverStreamingRpc(REQUEST)
                                .read())))
                .extracting(failure -> failure == null ? "" : failure.getMessage())
                .containsExactly(
                        "",
                        "RESOURCE_EXHAUSTED: Rate limit 'download' exceeded",
                        "",
                        "RESOURCE_EXHAUSTED: Rate limit 'exports' exceeded");
    }

    @Test
    void concurrencyPermitIsHeldUntilStreamClosesOrIsCancelled() throws Exception {
        startServer();
        BlockingClientCall<SimpleRequest, SimpleResponse> stream = openStream(createUserStub("alice"));
        assertThat(getCode(() -> openStream(createUserStub("alice")))).isEqualTo(Code.RESOURCE_EXHAUSTED);
        assertThat(getCode(() -> openStream(createUserStub("bob")))).isEqualTo(Code.OK);

        stream.halfClose();
        assertThat(stream.read()).isNull();
        openStream(createUserStub("alice")).cancel("cancelled by the test", null);

        waitUntil(() -> getCode(() -> openStream(createUserStub("alice"))) == Code.OK);
    }

    @Test
    void countWhenSeesStatusOfStream() {
        startServer("ratelimit.limits.unary.count-when=#exception == null");
        SimpleRequest failingRequest =
                SimpleRequest.newBuilder().setRequestMessage("fail").build();

        assertThat(Stream.generate(() -> getCode(() -> createStub().unaryRpc(failingRequest)))
                        .limit(5))
                .containsOnly(Code.INTERNAL);
        assertThat(sendUnaryCalls(3, createStub())).containsExactly(Code.OK, Code.OK, Code.RESOURCE_EXHAUSTED);
    }

    @Test
    void retryPolicyUsesPushbackInsteadOfItsOwnBackoff() throws Exception {
        startServer("ratelimit.limits.unary.limit=1", "ratelimit.limits.unary.window=200ms");
        Map<String, Object> retryPolicy = Map.of(
                "maxAttempts",
                5.0,
                "initialBackoff",
                "3600s",
                "maxBackoff",
                "3600s",
                "backoffMultiplier",
                1.0,
                "retryableStatusCodes",
                List.of("RESOURCE_EXHAUSTED"));
        ManagedChannel retryingChannel = ManagedChannelBuilder.forAddress("127.0.0.1", port)
                .usePlaintext()
                .defaultServiceConfig(Map.of(
                        "methodConfig",
                        List.of(Map.of(
                                "name",
                                List.of(Map.of("service", SimpleServiceGrpc.SERVICE_NAME)),
                                "retryPolicy",
                                retryPolicy))))
                .build();
        try {
            SimpleServiceGrpc.newBlockingStub(retryingChannel).unaryRpc(REQUEST);
            Future<SimpleResponse> response =
                    SimpleServiceGrpc.newFutureStub(retryingChannel).unaryRpc(REQUEST);
            waitUntil(() -> context.getBean(LimitRegistry.class)
                            .findLimit("unary")
                            .getStatistics()
                            .rejectedCount
                            .sum()
                    > 0);

            clock.advanceTime(Duration.ofMillis(200));

            assertThat(response.get(30, TimeUnit.SECONDS)).isEqualTo(SimpleResponse.getDefaultInstance());
        } finally {
            retryingChannel.shutdownNow();
        }
    }

    @Test
    void blockedCallerGetsNoPushbackAndUnavailableStoreGetsOne() throws IOException {
        try (FaultInjectingProxy proxy =
                new FaultInjectingProxy(RedisServer.getShared().getPort())) {
            proxy.refuseConnections();
            startServer(
                    "ratelimit.limits.download.limit=0",
                    "ratelimit.limits.unary.store=redis",
                    "ratelimit.on-store-failure=deny",
                    "ratelimit.redis.url=redis://127.0.0.1:" + proxy.getPort());

            Throwable blocked = catchThrowable(
                    () -> createStub().serverStreamingRpc(REQUEST).read());
            Throwable unavailable = catchThrowable(() -> createStub().unaryRpc(REQUEST));

            assertThat(blocked).hasMessageContainingAll("RESOURCE_EXHAUSTED", "blocked");
            assertThat(Status.trailersFromThrowable(blocked).get(PUSHBACK)).isNull();
            assertThat(unavailable).hasMessageStartingWith("UNAVAILABLE: ");
            assertThat(Status.trailersFromThrowable(unavailable).get(PUSHBACK)).isEqualTo("1000");
        }
    }

    @Test
    void overloadLimitShedsOnlyUnaryCalls() throws Exception {
        startServer(
                "ratelimit.overload.enabled=true",
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.max-wait=0",
                "ratelimit.limits.overload.priority=pathIn('/grpc.testing.SimpleService/*') ? 1 : 0");
        assertThat(sendUnaryCalls(1, createStub())).containsExactly(Code.OK);

        try (Permit _ =
                context.getBean(RateLimiter.class).request("overload", "all").reserve()) {
            assertThatThrownBy(() -> createStub().unaryRpc(REQUEST))
                    .hasMessageContainingAll("UNAVAILABLE", "overloaded");
            assertThat(getCode(() -> openStream(createStub()))).isEqualTo(Code.OK);
            assertThat(HealthGrpc.newBlockingStub(channel)
                            .check(HealthCheckRequest.getDefaultInstance())
                            .getStatus())
                    .isEqualTo(HealthCheckResponse.ServingStatus.SERVING);
        }

        assertThat(sendUnaryCalls(2, createStub())).containsExactly(Code.OK, Code.RESOURCE_EXHAUSTED);
    }

    @Test
    void listsApplyBehindNginxAndOnOpenStream() throws Exception {
        startServer(
                "ratelimit.allowlist=198.51.100.0/24,user:monitor", "ratelimit.denylist=203.0.113.0/24,user:mallory");
        int proxyPort = Servers.findFreePort();
        try (Nginx _ = new Nginx("""
                listen 127.0.0.1:%d http2;
                set_real_ip_from 127.0.0.1;
                real_ip_header X-Test-Client;
                location / {
                  grpc_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                  grpc_pass grpc://127.0.0.1:%d;
                }
                """.formatted(proxyPort, port))) {
            channel = context.getBean(GrpcChannelFactory.class).createChannel("127.0.0.1:" + proxyPort);
            assertThat(sendUnaryCalls(4, createStub("X-Test-Client", "198.51.100.7")))
                    .containsOnly(Code.OK);
            assertThat(sendUnaryCalls(4, createUserStub("monitor"))).containsOnly(Code.OK);
            assertThat(sendUnaryCalls(3, createStub("X-Test-Client", "192.0.2.1", FORWARDED_FOR, "198.51.100.7")))
                    .endsWith(Code.RESOURCE_EXHAUSTED);
            assertThat(sendUnaryCalls(
                            1,
                            createStub(
                                    "X-Test-Client",
                                    "203.0.113.7",
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("alice", "wrong"))))
                    .containsExactly(Code.PERMISSION_DENIED);
            assertThat(sendUnaryCalls(1, createUserStub("mallory"))).containsExactly(Code.PERMISSION_DENIED);

            BlockingClientCall<SimpleRequest, SimpleResponse> stream = openStream(createUserStub("monitor"));
            assertThat(getCode(() -> openStream(createUserStub("monitor")))).isEqualTo(Code.RESOURCE_EXHAUSTED);
            context.getBean(LimitRegistry.class)
                    .getAccessLists()
                    .getList(AccessLists.DENYLIST)
                    .addEntry(AccessEntry.parse(new ConfigValue("user:monitor", "test")), "test", Long.MAX_VALUE);
            stream.write(REQUEST);
            assertThat(getCode(stream::read)).isEqualTo(Code.PERMISSION_DENIED);
        }
    }

    @Test
    void applicationNeedsNoSpringWeb() {
        startServer();
        assertThat(ClassUtils.isPresent("org.springframework.http.HttpStatus", null))
                .isFalse();
    }
}
