package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.store.driver.CustomStoreDriver;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.util.ReflectionUtils;

/** Tests how a custom {@link RateLimitStore} bean is selected, and how its failures are handled. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class StoreBeanTest {
    private final RateLimitStore mapStore = CustomStoreTest.createMapStore();
    private volatile RateLimitStore delegateStore = mapStore;
    private final ApplicationContextRunner runnerWithoutStore =
            Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 4, window: 1h}");
    private final ApplicationContextRunner runner =
            runnerWithoutStore.withBean(RateLimitStore.class, () -> batch -> delegateStore.execute(batch));

    private static int countAllowed(ApplicationContext context, String key) {
        return Contexts.countAllowedCalls(
                10, () -> context.getBean(RateLimiter.class).request("api", key).reserve());
    }

    private static BucketStore.Status getStoreStatus(ApplicationContext context) {
        return context.getBean(BucketStore.class).getStatus();
    }

    @Test
    void storeBeanIsUsedUnlessAnotherStoreIsConfigured() {
        runner.run(firstContext -> runner.run(secondContext -> {
            assertThat(getStoreStatus(firstContext).type()).isEqualTo("custom");
            assertThat(countAllowed(firstContext, "a") + countAllowed(secondContext, "a"))
                    .isEqualTo(4);
        }));
        runner.withPropertyValues("ratelimit.store=memory")
                .run(context -> assertThat(countAllowed(context, "a")).isEqualTo(4));
        Contexts.assertStartupFails(
                runnerWithoutStore.withPropertyValues("ratelimit.store=custom"), "RateLimitStore bean");
        Contexts.assertStartupFails(runner.withBean("second", RateLimitStore.class, () -> mapStore), "@Primary");
    }

    @ParameterizedTest
    @ValueSource(strings = {"throws", "errs", "fails", "hangs", "blocks", "null", "short"})
    void failingStoreIsTreatedAsOutageUntilItRecovers(String fault) {
        CompletableFuture<RateLimitStore.Reply> pendingReply = new CompletableFuture<>();
        runner.withPropertyValues("ratelimit.custom.timeout=500ms").run(context -> {
            delegateStore = batch -> switch (fault) {
                case "throws" -> throw new IllegalStateException("down");
                case "errs" -> throw new NoClassDefFoundError("driver");
                case "fails" -> CompletableFuture.failedFuture(new IOException("down"));
                case "hangs" -> pendingReply;
                case "blocks" -> CompletableFuture.completedFuture(pendingReply.join());
                case "short" -> CompletableFuture.completedFuture(new RateLimitStore.Reply(Instant.now(), List.of()));
                default -> null;
            };
            assertThat(countAllowed(context, "a")).isEqualTo(4);
            assertThat(getStoreStatus(context).degraded()).isTrue();
            delegateStore = mapStore;
            await().until(() -> !getStoreStatus(context).degraded());
        });
        pendingReply.cancel(false);
    }

    @Test
    void instancesDiscoverEachOtherAndSplitLimitDuringOutage() {
        runner.run(firstContext -> runner.run(secondContext -> {
            await().until(() -> getStoreStatus(firstContext).instanceCount() == 2
                    && getStoreStatus(secondContext).instanceCount() == 2);
            delegateStore = batch -> CompletableFuture.failedFuture(new IOException("down"));
            assertThat(List.of(countAllowed(firstContext, "all"), countAllowed(secondContext, "all")))
                    .containsExactly(2, 2);
        }));
    }

    /** Injects the exception through the ticker, which the event loop reads while it processes a store reply. */
    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void exceptionDuringReplyProcessingFailsOnlyAffectedCalls(boolean throwsError) {
        AtomicBoolean failsNextClockRead = new AtomicBoolean();
        Ticker ticker = new Ticker() {
            @Override
            public long now() {
                if (Thread.currentThread().getName().contains("loop") && failsNextClockRead.getAndSet(false)) {
                    ReflectionUtils.rethrowRuntimeException(
                            throwsError ? new StackOverflowError() : new ArithmeticException());
                }
                return Ticker.nanos(StoreFixture.START);
            }

            @Override
            public CompletableFuture<Void> after(long elapsedNanos) {
                return new CompletableFuture<>();
            }
        };
        RemoteStoreOptions options = new RemoteStoreOptions("test:", Duration.ofSeconds(10), 100);
        try (LimiterTestApp app = LimiterTestApp.create(
                ticker,
                limits -> RemoteBucketStore.open(
                        new CustomStoreDriver(batch -> delegateStore.execute(batch)), options, ticker, limits))) {
            app.defineLimit("api", Algorithm.TOKEN_BUCKET, 5, "1h");
            delegateStore = batch -> {
                failsNextClockRead.compareAndSet(
                        false, batch.operations().get(0).key().contains("api"));
                return mapStore.execute(batch);
            };
            assertThatThrownBy(() -> app.limiter().peek("api", "a"))
                    .isInstanceOf(RateLimitUnavailableException.class)
                    .hasMessageContaining("could not be counted");
            delegateStore = mapStore;
            app.store().onRoundTrip(elapsedNanos -> {
                throw new OutOfMemoryError("Injected failure in a meter");
            });
            assertThat(app.countAllowed("api", "a", 6)).isEqualTo(5);
            assertThat(app.store().getStatus().degraded()).isFalse();
        }
    }

    @Test
    void interruptedInFlightCallIsRefundedWhenReplyArrives() {
        runner.withPropertyValues("ratelimit.custom.timeout=30s").run(context -> {
            CompletableFuture<Void> requestSent = new CompletableFuture<>();
            CompletableFuture<Void> replyGate = new CompletableFuture<>();
            delegateStore = batch -> {
                if (batch.operations().get(0).key().contains("api")) {
                    requestSent.complete(null);
                }
                return replyGate.thenCompose(ignored -> mapStore.execute(batch));
            };
            RateLimitRequest request = context.getBean(RateLimiter.class).request("api", "a");
            CompletableFuture<Throwable> failureFuture = new CompletableFuture<>();
            Thread callerThread = new Thread(
                    () -> failureFuture.complete(catchThrowable(request.maxWait(Duration.ofSeconds(1))::reserve)));
            callerThread.start();
            requestSent.join();
            callerThread.interrupt();
            assertThat(failureFuture.join()).hasMessageContaining("interrupted");
            replyGate.complete(null);
            await().until(() -> context.getBean(LimitRegistry.class)
                                    .findLimit("api")
                                    .getStatistics()
                                    .allowedCount
                                    .sum()
                            == 1
                    && request.peek().remaining() == 4);
        });
    }

    @Test
    void callIsNotRejectedFromCacheWhileRefundIsInFlight() {
        runner.withPropertyValues("ratelimit.custom.timeout=30s").run(context -> {
            RateLimitRequest request =
                    context.getBean(RateLimiter.class).request("api", "a").cost(4);
            CallPermit permit = (CallPermit) request.reserve();
            CompletableFuture<Void> replyGate = new CompletableFuture<>();
            delegateStore = batch -> replyGate.thenCompose(ignored -> mapStore.execute(batch));
            permit.refundPermits(result -> true);
            CompletableFuture<Decision> nextDecision = request.tryAcquireAsync();
            replyGate.complete(null);
            assertThat(nextDecision.join().allowed()).isTrue();
        });
    }
}
