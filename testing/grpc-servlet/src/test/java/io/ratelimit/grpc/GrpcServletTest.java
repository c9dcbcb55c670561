package io.ratelimit.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptors;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.stub.BlockingClientCall;
import io.grpc.stub.MetadataUtils;
import io.grpc.stub.StreamObserver;
import io.grpc.testing.protobuf.SimpleRequest;
import io.grpc.testing.protobuf.SimpleResponse;
import io.grpc.testing.protobuf.SimpleServiceGrpc;
import io.ratelimit.CallerDeniedException;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import org.apache.coyote.http2.Http2Protocol;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.tomcat.TomcatConnectorCustomizer;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.grpc.client.GrpcChannelFactory;

/** Tests gRPC calls that Tomcat serves, and that therefore also pass through the servlet filter. */
@Timeout(60)
class GrpcServletTest {
    private static final SimpleRequest REQUEST = SimpleRequest.getDefaultInstance();

    private ConfigurableApplicationContext context;

    @EnableAutoConfiguration
    @Import(LimitedService.class)
    static class Application {
        @Bean
        StatusRecorder statusRecorder() {
            return new StatusRecorder();
        }

        /** Tomcat's overhead protection closes a connection that sends many small frames, as these calls do. */
        @Bean
        TomcatConnectorCustomizer disableOverheadProtection() {
            return connector -> {
                Http2Protocol http2 = (Http2Protocol) connector.findUpgradeProtocols()[0];
                http2.setOverheadCountFactor(0);
                http2.setOverheadDataThreshold(0);
                http2.setOverheadResetFactor(0);
            };
        }
    }

    public static class StatusRecorder {
        final List<Integer> statuses = new CopyOnWriteArrayList<>();

        public boolean recordStatus(int status) {
            statuses.add(status);
            return false;
        }
    }

    static class LimitedService extends SimpleServiceGrpc.SimpleServiceImplBase {
        private volatile Runnable unaryAction = () -> {};

        public void setUnaryAction(Runnable unaryAction) {
            this.unaryAction = unaryAction;
        }

        @Override
        @RateLimited(name = "unary", limit = 100, window = "1d")
        public void unaryRpc(SimpleRequest request, StreamObserver<SimpleResponse> responses) {
            unaryAction.run();
            responses.onNext(SimpleResponse.getDefaultInstance());
            responses.onCompleted();
        }

        @Override
        public StreamObserver<SimpleRequest> bidiStreamingRpc(StreamObserver<SimpleResponse> responses) {
            return new StreamObserver<>() {
                @Override
                public void onNext(SimpleRequest request) {
                    responses.onNext(SimpleResponse.getDefaultInstance());
                }

                @Override
                public void onError(Throwable failure) {}

                @Override
                public void onCompleted() {
                    responses.onCompleted();
                }
            };
        }
    }

    private Channel startServer(String... properties) {
        context = new SpringApplicationBuilder(Application.class)
                .properties(
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "server.http2.enabled=true",
                        "server.shutdown=immediate")
                .properties(properties)
                .run();
        return context.getBean(GrpcChannelFactory.class).createChannel(getServerAddress());
    }

    private String getServerAddress() {
        return "127.0.0.1:" + context.getEnvironment().getProperty("local.server.port");
    }

    @AfterEach
    void stopServer() {
        context.close();
    }

    private static void assertHealthy(Channel channel) {
        assertThat(HealthGrpc.newBlockingStub(channel)
                        .check(HealthCheckRequest.getDefaultInstance())
                        .getStatus())
                .isEqualTo(HealthCheckResponse.ServingStatus.SERVING);
    }

    private LimitStatistics getStatistics(String limitName) {
        return context.getBean(LimitRegistry.class).findLimit(limitName).getStatistics();
    }

    private long getRemaining(String key) {
        return context.getBean(RateLimiter.class).request("unary", key).peek().remaining();
    }

    @Test
    void overloadLimitCoversNeitherStreamsNorHealthChecks() throws Exception {
        Channel channel = startServer(
                "ratelimit.overload.enabled=true",
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.max-wait=0");
        BlockingClientCall<SimpleRequest, SimpleResponse> stream =
                SimpleServiceGrpc.newBlockingV2Stub(channel).bidiStreamingRpc();
        stream.write(REQUEST);
        stream.read();

        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);

        assertThat(getStatistics("overload").allowedCount.sum()).isOne();
        await().until(() -> getStatistics("overload").activePermits.sum() == 0);
        try (Permit _ =
                context.getBean(RateLimiter.class).request("overload", "all").reserve()) {
            assertHealthy(channel);
        }
    }

    @Test
    void denylistedAddressReachesOnlyHealthCheck() {
        Channel channel = startServer("ratelimit.denylist=127.0.0.1");

        assertHealthy(channel);
        assertThatThrownBy(() -> SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST))
                .hasMessage("PERMISSION_DENIED: " + new CallerDeniedException().getMessage());
    }

    private Channel startServerWithPathLimit(String countWhen) {
        return startServer(
                "ratelimit.limits.api.paths=/**",
                "ratelimit.limits.api.limit=1",
                "ratelimit.limits.api.algorithm=sliding-window",
                "ratelimit.limits.api.window=1h",
                "ratelimit.limits.api.count-when=" + countWhen);
    }

    @Test
    void pathLimitRejectsWithPushbackAndSkipsHealthChecks() {
        Channel channel = startServerWithPathLimit("true");
        assertHealthy(channel);
        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);

        assertThatThrownBy(() -> SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST))
                .hasMessageStartingWith("RESOURCE_EXHAUSTED: ")
                .hasMessageContaining("'api'")
                .satisfies(failure -> assertThat(Long.parseLong(Status.trailersFromThrowable(failure)
                                .get(Metadata.Key.of("grpc-retry-pushback-ms", Metadata.ASCII_STRING_MARSHALLER))))
                        .isBetween(3_500_000L, 3_600_000L));
        assertHealthy(channel);
    }

    @Test
    void shedCallIsNotCheckedAgainstPathLimit() {
        Channel channel = startServer(
                "ratelimit.overload.enabled=true",
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.max-wait=0",
                "ratelimit.limits.api.paths=/**",
                "ratelimit.limits.api.limit=1",
                "ratelimit.limits.api.window=1h");
        try (Permit _ =
                context.getBean(RateLimiter.class).request("overload", "all").reserve()) {
            assertThatThrownBy(() -> SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST))
                    .hasMessageStartingWith("UNAVAILABLE: ");
        }
        assertThat(getStatistics("api").getCheckCount()).isZero();

        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);
    }

    @Test
    void handlerKeepsItsOverloadPermitAfterTheDeadline() {
        Channel channel = startServer(
                "ratelimit.overload.enabled=true",
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.max-wait=0");
        SimpleServiceGrpc.SimpleServiceBlockingStub stub = SimpleServiceGrpc.newBlockingStub(channel);
        stub.unaryRpc(REQUEST);
        await().until(() -> getStatistics("overload").activePermits.sum() == 0);
        CompletableFuture<Void> handlerFuture = new CompletableFuture<>();
        context.getBean(LimitedService.class).setUnaryAction(handlerFuture::join);
        try {
            assertThatThrownBy(() -> stub.withDeadlineAfter(2, TimeUnit.SECONDS).unaryRpc(REQUEST))
                    .isInstanceOf(StatusRuntimeException.class);

            for (int i = 0; i < 20; i++) {
                assertThatThrownBy(() ->
                                stub.withDeadlineAfter(2, TimeUnit.SECONDS).unaryRpc(REQUEST))
                        .hasMessageStartingWith("UNAVAILABLE: ");
            }
        } finally {
            handlerFuture.complete(null);
        }

        await().until(() -> getStatistics("overload").activePermits.sum() == 0);
    }

    @Test
    void cancelledUnaryCallReleasesItsOverloadPermit() {
        Channel channel = startServer("ratelimit.overload.enabled=true");
        ClientCall<SimpleRequest, SimpleResponse> call =
                channel.newCall(SimpleServiceGrpc.getUnaryRpcMethod(), CallOptions.DEFAULT);
        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);
        call.start(new ClientCall.Listener<>() {}, new Metadata());
        call.sendMessage(REQUEST);
        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);
        await().until(() -> getStatistics("overload").allowedCount.sum() == 3
                && getStatistics("overload").activePermits.sum() == 1);

        call.cancel("The test cancels the call", null);

        await().until(() -> getStatistics("overload").activePermits.sum() == 0);
    }

    @Test
    void annotatedLimitRejectsWithItsStatus() {
        Channel channel = startServer("ratelimit.limits.unary.limit=1");
        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);

        assertThatThrownBy(() -> SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST))
                .hasMessageStartingWith("RESOURCE_EXHAUSTED: ");
    }

    @Test
    void pathLimitReadsStatusOfCall() {
        Channel channel = startServerWithPathLimit("@statusRecorder.recordStatus(status)");
        RateLimitRequest request = context.getBean(RateLimiter.class).request("api", "127.0.0.1");
        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);
        await().until(() -> request.peek().remaining() == 1);

        assertThatThrownBy(() -> SimpleServiceGrpc.newBlockingStub(channel)
                        .serverStreamingRpc(REQUEST)
                        .next())
                .isInstanceOf(StatusRuntimeException.class);

        await().until(() -> context.getBean(StatusRecorder.class).statuses.size() == 2);
        assertThat(context.getBean(StatusRecorder.class).statuses).containsExactly(200, 500);
    }

    @Test
    void forgedForwardedAddressIsNeitherAllowlistedNorUsedAsKey() {
        Metadata headers = new Metadata();
        // The gRPC servlet fails if the forwarded address has no port.
        headers.put(Metadata.Key.of("Forwarded", Metadata.ASCII_STRING_MARSHALLER), "for=\"198.51.100.7:4711\"");
        Channel channel = ClientInterceptors.intercept(
                startServer(
                        "server.request.header.forwarded.strategy=framework",
                        "server.request.header.forwarded.naming=rfc-7239",
                        "ratelimit.trusted-proxies=10.0.0.1",
                        "ratelimit.allowlist=198.51.100.0/24"),
                MetadataUtils.newAttachHeadersInterceptor(headers));

        SimpleServiceGrpc.newBlockingStub(channel).unaryRpc(REQUEST);

        assertThat(getRemaining("ip:127.0.0.1")).isEqualTo(99);
    }
}
