package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.StatusOutput;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.CommandType;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.Polling;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

/**
 * Tests which code runs on the store's event loop, which reads the Redis replies. Redis delays each write, so that no
 * reply arrives before the callbacks are attached to its future.
 */
@Timeout(60)
class StoreThreadTest {
    private static final int BLOCKING_CALL_COUNT = Runtime.getRuntime().availableProcessors() + 2;

    @RestController
    static class ApiController {
        final CompletableFuture<CallContext> inboundCall = new CompletableFuture<>();
        final CompletableFuture<Integer> actualCost = new CompletableFuture<>();

        CompletableFuture<CallContext> getInboundCall() {
            return inboundCall;
        }

        CompletableFuture<Integer> getActualCost() {
            return actualCost;
        }

        @GetMapping("/metered")
        @RateLimited(name = "metered", limit = 100, window = "1m", cost = "10", actualCost = "#result")
        public CompletableFuture<Integer> runMeteredCall() {
            inboundCall.complete(CurrentCall.get());
            return actualCost;
        }

        @RateLimited(name = "blocking", limit = 100, window = "1m")
        public Mono<Boolean> awaitOtherCalls(CyclicBarrier barrier) {
            return Mono.fromCallable(() -> barrier.await(20, TimeUnit.SECONDS) >= 0);
        }
    }

    private final RedisServer redis = RedisServer.start();
    private TestApp app;

    @BeforeEach
    void startApplication() {
        app = Server.TOMCAT.start(
                List.of(ApiController.class),
                "ratelimit.store=redis",
                "ratelimit.redis.timeout=30s",
                "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(),
                "ratelimit.limits.codes.limit=1\nratelimit.limits.codes.window=1m\nratelimit.limits.codes.lockout=1h");
    }

    @AfterEach
    void stopApplication() {
        app.close();
        redis.close();
    }

    /** Runs {@code action} while Redis delays every write. */
    private <T> T runWithDelayedWrites(Supplier<T> action) {
        runClientCommand("PAUSE", "60000", "WRITE");
        try {
            return action.get();
        } finally {
            runClientCommand("UNPAUSE");
        }
    }

    private void runClientCommand(String... arguments) {
        CommandArgs<String, String> commandArgs = new CommandArgs<>(StringCodec.UTF8).addValues(arguments);
        redis.runCommands(
                commands -> commands.dispatch(CommandType.CLIENT, new StatusOutput<>(StringCodec.UTF8), commandArgs));
    }

    @Test
    void observersDoNotRunOnTheStoreThread() {
        Map<String, String> threadNamesByEvent = new ConcurrentHashMap<>();
        app.getBean(RateLimitEngine.class).addObserver(new DecisionObserver() {
            @Override
            public void onDecision(LimitResult result, long elapsedNanos) {
                threadNamesByEvent.put("decision", Thread.currentThread().getName());
            }

            @Override
            public void onLockout(LimitResult result) {
                threadNamesByEvent.put("lockout", Thread.currentThread().getName());
            }
        });

        CallPermit permit = (CallPermit)
                runWithDelayedWrites(() -> app.createRequest("codes", "alice").reserveAsync())
                        .join();
        runWithDelayedWrites(permit::completeCancelledCall).join();

        assertThat(threadNamesByEvent).containsOnlyKeys("decision", "lockout");
        assertThat(threadNamesByEvent.values()).allMatch(name -> name.contains("callback"));
    }

    @Test
    void storeThreadDoesNotWaitForTheMonitorOfARequest() {
        ApiController controller = app.getBean(ApiController.class);
        CompletableFuture<TestHttpClient.Reply> response =
                app.getHttpClient().sendRequestAsync("GET", "/metered", null);
        CallContext inboundCall = controller.getInboundCall().join();
        Polling.waitUntil(() -> controller.getActualCost().getNumberOfDependents() > 0);

        // A request holds its monitor while it evaluates the application's expressions.
        synchronized (inboundCall) {
            runWithDelayedWrites(() -> controller.getActualCost().complete(1));
            for (String key : List.of("first", "second")) {
                assertThat(app.createRequest("blocking", key).tryAcquireAsync()).succeedsWithin(Duration.ofSeconds(15));
            }
        }

        assertThat(response.join().status()).isEqualTo(200);
    }

    @Test
    void storeThreadDoesNotWaitForTheMonitorOfAPermit() {
        CallPermit permit = (CallPermit) app.createRequest("blocking", "alice").reserve();
        synchronized (permit) {
            assertThat(runWithDelayedWrites(() -> permit.refundPermits(_ -> true)))
                    .succeedsWithin(Duration.ofSeconds(15));
        }
    }

    @Test
    void publisherResumesOnAThreadThatMayBlock() {
        ApiController controller = app.getBean(ApiController.class);
        CyclicBarrier barrier = new CyclicBarrier(BLOCKING_CALL_COUNT);

        List<CompletableFuture<Boolean>> results = runWithDelayedWrites(
                () -> Stream.generate(() -> controller.awaitOtherCalls(barrier).toFuture())
                        .limit(BLOCKING_CALL_COUNT)
                        .toList());

        assertThat(results).map(CompletableFuture::join).containsOnly(true);
    }
}
