package io.ratelimit.internal.adapter.listener.kafka;

import io.ratelimit.internal.adapter.listener.Delivery;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Adds the time that a consumer thread spends acquiring permits to the {@link PollContext} of that thread. Only
 * requests that are allowed to wait are measured.
 */
final class PollDelayObserver implements DecisionObserver {
    @Override
    public @Nullable Consumer<LimitResult> onAcquireStarted(LimitRequest request) {
        if (request.getMaxWaitNanos() == 0
                || !Delivery.CURRENT.isBound()
                || !(Delivery.CURRENT.get() instanceof PollContext poll)) {
            return null;
        }
        long startedAt = System.nanoTime();
        return _ -> poll.recordDelay(System.nanoTime() - startedAt);
    }
}
