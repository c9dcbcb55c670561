package io.ratelimit.internal.store.remote.health;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs a remote store's periodic tasks twice per second: health checks, outage probes, the heartbeat and maintenance.
 * The tasks run on the event loop, outside the request path.
 */
public final class Watchdog {

    public static final long PERIOD_NANOS = 500_000_000;

    private static final Logger log = LoggerFactory.getLogger(Watchdog.class);
    private static final long MIN_STARTUP_TIMEOUT_NANOS = 1_500_000_000;

    private final StoreDriver driver;
    private final CircuitBreaker breaker;
    private final InstanceMembership membership;
    private final PauseDetector pauseDetector;
    private final long timeoutNanos;
    private final Runnable maintenanceTask;

    private volatile @Nullable Throwable startFailure;
    private @Nullable Future<?> nextTick;
    private CompletableFuture<Void> heartbeatFuture = Futures.COMPLETED;

    public Watchdog(
            StoreDriver driver,
            CircuitBreaker breaker,
            InstanceMembership membership,
            PauseDetector pauseDetector,
            Duration timeout,
            Runnable maintenanceTask) {
        this.driver = driver;
        this.breaker = breaker;
        this.membership = membership;
        this.pauseDetector = pauseDetector;
        this.timeoutNanos = timeout.toNanos();
        this.maintenanceTask = maintenanceTask;
    }

    /**
     * Connects to the store and starts the periodic tasks. The returned future completes normally after the first
     * connection attempt, even if the attempt failed.
     */
    public CompletableFuture<Void> start() {
        long startupTimeoutNanos = Math.max(timeoutNanos, MIN_STARTUP_TIMEOUT_NANOS);
        return driver.connect()
                .thenComposeAsync(
                        ignored -> breaker.sendProbe(membership.getKey(), startupTimeoutNanos), driver.getEventLoop())
                .thenCompose(ignored -> membership.sendHeartbeat(startupTimeoutNanos))
                .whenCompleteAsync(
                        (ignored, failure) -> {
                            startFailure = failure;
                            breaker.setStopped(false);
                            if (failure != null) {
                                breaker.recordFailure(membership.getKey(), failure);
                            }
                            scheduleTick();
                        },
                        driver.getEventLoop())
                .exceptionally(failure -> null);
    }

    /** Returns the failure of the latest {@link #start}, or null if the start succeeded. */
    public @Nullable Throwable getStartFailure() {
        return startFailure;
    }

    private void scheduleTick() {
        pauseDetector.expectNextTick(PERIOD_NANOS);
        nextTick = driver.getEventLoop().schedule(this::runTick, PERIOD_NANOS);
    }

    private void runTick() {
        scheduleTick();
        try {
            driver.runPeriodicChecks();
            breaker.probeOutages();
            if (heartbeatFuture.isDone() && !breaker.isDown(membership.getKey())) {
                heartbeatFuture = membership.sendHeartbeat(timeoutNanos).whenComplete((ignored, failure) -> {
                    if (failure != null
                            && !(Futures.unwrapCause(failure) instanceof StoreDriver.TransientStoreException)) {
                        breaker.recordFailure(membership.getKey(), failure);
                    }
                });
            }
            // If one shard is down, the other shards still need maintenance.
            if (!breaker.isDegraded() || driver.isSharded()) {
                maintenanceTask.run();
            }
        } catch (RuntimeException | Error e) {
            log.warn("The periodic health check or maintenance of the store failed", e);
        }
    }

    /**
     * Stops the periodic tasks and deregisters this instance. The returned future completes normally even if the
     * deregistration fails.
     */
    public CompletableFuture<Void> stop() {
        return Futures.COMPLETED
                .thenComposeAsync(
                        ignored -> {
                            boolean storeDown = breaker.isDown(membership.getKey());
                            breaker.setStopped(true);
                            if (nextTick != null) {
                                nextTick.cancel(false);
                            }
                            return storeDown ? Futures.COMPLETED : membership.deregisterInstance(timeoutNanos);
                        },
                        driver.getEventLoop())
                .exceptionally(failure -> null);
    }
}
