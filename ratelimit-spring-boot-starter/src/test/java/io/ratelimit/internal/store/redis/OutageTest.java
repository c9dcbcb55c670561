package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Tests each {@code on-store-failure} policy during an outage of a standalone Redis server. */
@Timeout(120)
@ExtendWith(OutputCaptureExtension.class)
@Tag("slow")
class OutageTest {
    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private final ManualTicker ticker = new ManualTicker(StoreFixture.START);
    private final List<LimiterTestApp> apps = new ArrayList<>();

    private LimiterTestApp startInstance(OnStoreFailure failurePolicy, Algorithm algorithm, long limit) {
        LettuceConnectionFactory factory = new LettuceConnectionFactory("127.0.0.1", redis.getPort());
        RemoteStoreOptions options = new RemoteStoreOptions("test:", Duration.ofSeconds(1), 1000);
        apps.add(LimiterTestApp.create(
                        ticker, failurePolicy, StoreFixture.createRedisStoreFactory(factory, options, ticker))
                .defineLimit("api", algorithm, limit, "1h"));
        return apps.getLast();
    }

    private LimiterTestApp startInstance(long limit) {
        return startInstance(OnStoreFailure.LOCAL, Algorithm.TOKEN_BUCKET, limit);
    }

    private void awaitStatusOnAllInstances(Predicate<BucketStore.Status> condition) {
        await().atMost(Duration.ofSeconds(60))
                .until(() -> apps.stream().map(app -> app.store().getStatus()).allMatch(condition));
    }

    private void awaitRecovery() {
        awaitStatusOnAllInstances(status -> !status.degraded());
    }

    @AfterEach
    void stopInstances() {
        apps.forEach(LimiterTestApp::close);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void startsWithoutRedisAndCallsDoNotBlock(boolean acceptsConnections, CapturedOutput log) {
        if (acceptsConnections) {
            redis.suspendProcess();
        } else {
            redis.kill();
        }
        LimiterTestApp app = startInstance(2);

        assertThat(app.admitChecksAsync(app.createCheck("api", "a"))).isDone();
        assertThat(app.countAllowed("api", "a", 3)).isOne();

        redis.restart();
        awaitRecovery();
        await().until(() -> log.getAll().contains("breaker=closed"));
        assertThat(log.getAll()).containsOnlyOnce("breaker=open");
        assertThat(app.countAllowed("api", "b", 1)).isOne();
        assertThat(startInstance(2).countAllowed("api", "b", 3)).isOne();
    }

    @EveryAlgorithm
    void fallbackContinuesFromCachedBucketState(Algorithm algorithm) {
        LimiterTestApp firstApp = startInstance(OnStoreFailure.LOCAL, algorithm, 3);
        LimiterTestApp secondApp = startInstance(OnStoreFailure.LOCAL, algorithm, 3);
        assertThat(firstApp.countAllowed("api", "a", 4) + secondApp.countAllowed("api", "a", 1))
                .isEqualTo(3);
        firstApp.countAllowed("api", "b", 1);

        redis.kill();
        awaitStatusOnAllInstances(BucketStore.Status::degraded);

        assertThat(firstApp.countAllowed("api", "a", 3) + secondApp.countAllowed("api", "a", 3))
                .isZero();
        assertThat(firstApp.countAllowed("api", "b", 5)).isEqualTo(2);
    }

    @EveryAlgorithm
    void globalBucketIsSplitAmongInstances(Algorithm algorithm) {
        IntStream.range(0, 3).forEach(i -> startInstance(OnStoreFailure.LOCAL, algorithm, 90));
        awaitStatusOnAllInstances(status -> status.instanceCount() == 3);

        redis.kill();

        assertThat(apps).map(app -> app.countAllowed("api", "all", 100)).containsExactly(30, 30, 30);
    }

    @Test
    void flappingRedisGrantsNoSecondFallbackAllowance() {
        LimiterTestApp app = startInstance(5);
        int fallbackAllowedCount = 0;
        for (int outageIndex = 0; outageIndex < 3; outageIndex++) {
            redis.kill();
            fallbackAllowedCount += app.countAllowed("api", "a", 10);
            redis.restart();
            awaitRecovery();
            assertThat(app.getRemaining("api", "a")).isZero();
        }

        assertThat(fallbackAllowedCount).isEqualTo(5);
    }

    @Test
    void writeExecutedLateBySuspendedRedisIsNotChargedTwice() {
        LimiterTestApp app = startInstance(5);
        app.countAllowed("api", "a", 1);

        redis.suspendProcess();
        assertThat(app.countAllowed("api", "a", 3)).isEqualTo(3);
        redis.resumeProcess();
        awaitRecovery();

        assertThat(app.getRemaining("api", "a")).isOne();
    }

    @ParameterizedTest
    @ValueSource(strings = {"maxmemory", "min-replicas-to-write"})
    void readOnlyRedisIsTreatedAsOutage(String setting) {
        LimiterTestApp app = startInstance(2);
        redis.runCommands(commands -> commands.configSet(setting, "1"));

        assertThat(app.countAllowed("api", "a", 3)).isEqualTo(2);
        assertThat(app.store().getStatus().degraded()).isTrue();

        redis.runCommands(commands -> commands.configSet(setting, "0"));
        awaitRecovery();
    }

    @Test
    void allowPolicyFailsOpenAndDenyPolicyThrowsUnavailable() {
        LimiterTestApp failOpenApp = startInstance(OnStoreFailure.ALLOW, Algorithm.TOKEN_BUCKET, 1);
        LimiterTestApp failClosedApp = startInstance(OnStoreFailure.DENY, Algorithm.TOKEN_BUCKET, 1);

        redis.kill();

        assertThat(failOpenApp.countAllowed("api", "a", 5)).isEqualTo(5);
        assertThatThrownBy(() -> failClosedApp.limiter().tryAcquire("api", "a"))
                .isInstanceOf(RateLimitUnavailableException.class);
    }

    @Test
    void denyPolicyWaitsForRecoveryUpToMaxWait() {
        LimiterTestApp app = startInstance(OnStoreFailure.DENY, Algorithm.TOKEN_BUCKET, 5);
        redis.kill();
        awaitStatusOnAllInstances(BucketStore.Status::degraded);
        LimitCheck shortWaitCheck =
                app.createCheck("api", "a").withCostAndMaxWait(1, TimeUnit.MILLISECONDS.toNanos(100));
        LimitCheck longWaitCheck = app.createCheck("api", "a").withCostAndMaxWait(1, TimeUnit.SECONDS.toNanos(10));
        CompletableFuture<Void> shortWaitFuture = app.admitChecksAsync(shortWaitCheck);
        CompletableFuture<Void> longWaitFuture = app.admitChecksAsync(longWaitCheck);

        ticker.advanceTime(Duration.ofMillis(100));
        shortWaitFuture.join();
        assertThat(shortWaitCheck.getException()).isInstanceOf(RateLimitUnavailableException.class);
        assertThat(longWaitFuture).isNotDone();

        redis.restart();
        awaitRecovery();
        ticker.advanceTime(Duration.ofMillis(100));
        longWaitFuture.join();
        assertThat(longWaitCheck.getRemaining()).isEqualTo(4);
    }

    @Test
    void refundAppliesToRemoteAndFallbackPermits() {
        LimiterTestApp app = startInstance(5);
        LimitCheck remoteCheck = app.admitChecks(app.createCheck("api", "a"));
        redis.kill();
        LimitCheck fallbackCheck = app.admitChecks(app.createCheck("api", "a"));

        app.refundPermit(remoteCheck);
        assertThat(app.getRemaining("api", "a")).isEqualTo(4);

        redis.restart();
        awaitRecovery();
        app.countAllowed("api", "a", 2);
        app.refundPermit(fallbackCheck);
        assertThat(app.getRemaining("api", "a")).isEqualTo(3);
    }

    @Test
    void eachHttpLimitAppliesItsOwnFailurePolicy() {
        redis.kill();
        List<String> properties = new ArrayList<>(List.of(
                "ratelimit.store=redis",
                "ratelimit.on-store-failure=deny",
                "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort()));
        for (String failurePolicy : List.of("default", "local", "allow")) {
            Stream.of("paths=/" + failurePolicy, "limit=1", "window=1h")
                    .forEach(setting -> properties.add("ratelimit.limits." + failurePolicy + "." + setting));
        }
        properties.addAll(List.of(
                "ratelimit.limits.local.on-store-failure=local", "ratelimit.limits.allow.on-store-failure=allow"));

        try (TestApp app = TestApp.start(List.of(WebCases.WildcardController.class), properties)) {
            assertThat(app.getHttpClient().collectStatuses(2, "/local")).containsExactly(200, 429);
            assertThat(app.getHttpClient().collectStatuses(2, "/allow")).containsExactly(200, 200);
            TestHttpClient.Reply deniedReply = app.getHttpClient().get("/default");
            assertThat(deniedReply.status()).isEqualTo(503);
            assertThat(deniedReply.getHeader("Retry-After")).isEqualTo("1");
            assertThat(deniedReply.body()).contains("RATE_LIMIT_UNAVAILABLE");
        }
    }
}
