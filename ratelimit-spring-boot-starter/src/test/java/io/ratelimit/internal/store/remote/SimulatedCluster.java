package io.ratelimit.internal.store.remote;

import static java.util.Objects.requireNonNull;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;

/**
 * Instances that share a {@link SimulatedStore} and a limit named {@code api}. They fail closed during an outage, so
 * that no call is allowed by a fallback.
 */
class SimulatedCluster implements AutoCloseable {
    final SimulatedTime time = new SimulatedTime();
    final SimulatedStore store;
    final List<SimulatedTime.SimulatedEventLoop> eventLoops = new ArrayList<>();
    final List<LimiterTestApp> apps = new ArrayList<>();

    /** Whether the limit of each later instance behaves as if it had an {@code actualCost}. */
    boolean isMetered;

    private final long maxKeys;
    private final Algorithm algorithm;
    private final String[] attributes;

    SimulatedCluster(Random random, long maxKeys, Algorithm algorithm, String... attributes) {
        this.store = new SimulatedStore(time, random);
        this.maxKeys = maxKeys;
        this.algorithm = algorithm;
        this.attributes = attributes;
    }

    /** Starts {@code instanceCount} instances, without waiting for their connections. */
    void addInstances(int instanceCount) {
        for (int i = 0; i < instanceCount; i++) {
            SimulatedTime.SimulatedEventLoop eventLoop = time.new SimulatedEventLoop();
            LimiterTestApp app = LimiterTestApp.create(
                    time,
                    limits -> new RemoteBucketStore(
                            store.createDriver(eventLoop, (_, _) -> {}),
                            new RemoteStoreOptions("", Duration.ofMillis(250), maxKeys),
                            time,
                            limits));
            apps.add(app.defineLimit(algorithm, attributes));
            if (isMetered) {
                app.limits().findLimit("api").markMetered();
            }
            eventLoops.add(eventLoop);
            ((RemoteBucketStore) app.store()).connect();
        }
    }

    /** Stops an instance gracefully, as soon as it has no pending writes. */
    void stopInstance(int instanceIndex) {
        RemoteBucketStore bucketStore =
                (RemoteBucketStore) apps.get(instanceIndex).store();
        if (bucketStore.getStatus().remote().pendingBucketCount() == 0) {
            bucketStore.disconnect();
        } else {
            eventLoops
                    .get(instanceIndex)
                    .schedule(() -> stopInstance(instanceIndex), 10 * SimulatedTime.MILLISECOND_NANOS);
        }
    }

    LimitRequest createRequest(int instanceIndex, String key, long cost) {
        return apps.get(instanceIndex)
                .createCheck("api", key)
                .withCostAndMaxWait(cost, 0)
                .getRequest();
    }

    CompletableFuture<LimitResult> sendRequest(int instanceIndex, LimitRequest request) {
        return apps.get(instanceIndex).sendToStore(request).thenApply(List::getFirst);
    }

    /** Sends {@code request} from the first instance, and runs the simulation until the store has had time to reply. */
    LimitResult executeRequest(LimitRequest request) {
        CompletableFuture<LimitResult> resultFuture = sendRequest(0, request);
        time.runFor(100 * SimulatedTime.MILLISECOND_NANOS);
        return requireNonNull(resultFuture.getNow(null));
    }

    long readStoredUsage(String key) {
        return store.readUsage(apps.getFirst().createCheck("api", key));
    }

    @Override
    public void close() {
        eventLoops.forEach(eventLoop -> eventLoop.runsInline = true);
        apps.forEach(LimiterTestApp::close);
    }
}
