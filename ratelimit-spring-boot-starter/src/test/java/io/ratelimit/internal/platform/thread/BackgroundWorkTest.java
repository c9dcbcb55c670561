package io.ratelimit.internal.platform.thread;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.platform.clock.SystemTicker;
import io.ratelimit.spi.Ticker;
import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests that timers are released, and that periodic tasks continue to run after an exception. */
@ExtendWith(OutputCaptureExtension.class)
class BackgroundWorkTest {

    /** Keeps a weak reference to each timer's future, which the scheduler holds for as long as the timer exists. */
    static class TimerTrackingTicker implements Ticker, AutoCloseable {
        final Queue<WeakReference<?>> timers = new ConcurrentLinkedQueue<>();
        private final SystemTicker delegate = new SystemTicker();

        @Override
        public long now() {
            return delegate.now();
        }

        @Override
        public CompletableFuture<Void> after(long delayNanos) {
            CompletableFuture<Void> timer = delegate.after(delayNanos);
            timers.add(new WeakReference<>(timer));
            return timer;
        }

        @Override
        public void close() {
            delegate.close();
        }
    }

    private static ApplicationContextRunner createRunner(Ticker ticker, String... properties) {
        return new ApplicationContextRunner()
                .withConfiguration(AutoConfigurations.of(RateLimitAutoConfiguration.class))
                .withBean(Ticker.class, () -> ticker)
                .withPropertyValues(properties);
    }

    @ParameterizedTest
    @ValueSource(strings = {"algorithm=concurrency", "window=1m"})
    void waitersThatCompleteEarlyReleaseTheirTimers(String limitProperty) {
        TimerTrackingTicker ticker = new TimerTrackingTicker();
        createRunner(ticker, "ratelimit.limits.api.limit=1", "ratelimit.limits.api." + limitProperty)
                .run(context -> {
                    RateLimitRequest request =
                            context.getBean(RateLimiter.class).request("api", "acme");
                    Permit permit = request.reserve();
                    List<CompletableFuture<Permit>> waiters = Stream.generate(
                                    request.maxWait(Duration.ofDays(2))::reserveAsync)
                            .limit(1000)
                            .toList();
                    assertThat(ticker.timers).hasSizeGreaterThanOrEqualTo(1000);

                    if (limitProperty.contains("concurrency")) {
                        permit.close();
                        waiters.forEach(waiter -> waiter.join().close());
                    } else {
                        waiters.forEach(waiter -> waiter.cancel(false));
                    }

                    waitUntilAsserted(() -> {
                        System.gc();
                        assertThat(ticker.timers.stream()
                                        .filter(timer -> !timer.refersTo(null))
                                        .count())
                                .isZero();
                    });
                });
    }

    /** Throws once on the thread whose name contains {@code threadName}, and counts that thread's later calls. */
    static class FailingTicker implements Ticker {
        final AtomicInteger callCount = new AtomicInteger();
        private final ManualTicker delegate = new ManualTicker(Contexts.START_TIME);
        private final String threadName;

        FailingTicker(String threadName) {
            this.threadName = threadName;
        }

        @Override
        public long now() {
            if (Thread.currentThread().getName().contains(threadName) && callCount.incrementAndGet() == 1) {
                throw new LinkageError("Injected failure");
            }
            return delegate.now();
        }

        @Override
        public CompletableFuture<Void> after(long delayNanos) {
            return delegate.after(delayNanos);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"sweeper", "policies"})
    void periodicTaskLogsExceptionAndContinues(String threadName, CapturedOutput output) {
        FailingTicker ticker = new FailingTicker(threadName);
        createRunner(ticker, "ratelimit.limits.api.limit=5", "ratelimit.limits.api.window=1m")
                .run(context -> {
                    context.getBean(RateLimiter.class).tryAcquire("api", "acme");

                    waitUntil(() -> ticker.callCount.get() > 1);
                    assertThat(output.getOut()).contains("Injected failure");
                });
    }
}
