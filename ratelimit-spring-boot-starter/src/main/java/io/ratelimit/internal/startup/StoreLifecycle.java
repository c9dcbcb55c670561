package io.ratelimit.internal.startup;

import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.policy.PolicyService;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.event.ContextClosedEvent;

/**
 * Disconnects the stores and pauses policy polling while the context is stopped, for example for a checkpoint.
 * {@link #start()} reconnects the stores and resumes polling.
 */
public final class StoreLifecycle implements SmartLifecycle, ApplicationListener<ContextClosedEvent> {

    private final ApplicationContext context;
    private final BucketStoreFactory storeFactory;
    private final PolicyService policyService;
    private volatile boolean running = true;
    private volatile boolean closing;

    public StoreLifecycle(ApplicationContext context, BucketStoreFactory storeFactory, PolicyService policyService) {
        this.context = context;
        this.storeFactory = storeFactory;
        this.policyService = policyService;
    }

    /**
     * Records that the context is closing. In that case {@link #stop()} leaves the stores running until their bean is
     * destroyed, so calls that other beans make during shutdown are still counted. The exception is a Redis store that
     * uses the application's connections.
     */
    @Override
    public void onApplicationEvent(ContextClosedEvent event) {
        closing |= event.getApplicationContext().equals(context);
    }

    @Override
    public void stop() {
        running = false;
        if (!closing) {
            policyService.pausePolling();
            storeFactory.getRoutingStore().stop();
        } else if (storeFactory.usesApplicationConnections()) {
            policyService.pausePolling();
            storeFactory.getRoutingStore().stopStoresOfType(StoreType.REDIS);
        }
    }

    @Override
    public void start() {
        storeFactory.getRoutingStore().start();
        policyService.resumePolling();
        running = true;
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    /**
     * Returns 1, so that the stores start after a Redis connection factory (phase 0) and before the web servers and
     * message listeners. They stop in the reverse order.
     */
    @Override
    public int getPhase() {
        return 1;
    }
}
