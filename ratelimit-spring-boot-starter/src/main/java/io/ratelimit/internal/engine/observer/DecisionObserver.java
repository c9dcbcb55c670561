package io.ratelimit.internal.engine.observer;

import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Observes every request for permits. The methods run on the call's critical path, so they must be fast and must not
 * block.
 */
public interface DecisionObserver {

    /**
     * Called on the caller's thread before the store request. Returns a callback for the result, or null if none is
     * needed.
     */
    default @Nullable Consumer<LimitResult> onAcquireStarted(LimitRequest request) {
        return null;
    }

    /**
     * Called on any thread when the call is decided. {@code elapsedNanos} excludes any wait for permits. It may be a
     * weighted sample that represents several checks, so only its sum is meaningful.
     */
    default void onDecision(LimitResult result, long elapsedNanos) {}

    /**
     * Called when the call is decided, with the time that the call waited for permits in {@code waitedNanos}. The
     * default implementation delegates to {@link #onDecision(LimitResult, long)}.
     */
    default void onDecision(LimitResult result, long elapsedNanos, long waitedNanos) {
        onDecision(result, elapsedNanos);
    }

    /**
     * Called when an admitted call completes with a {@code finalCost} that differs from its reserved cost.
     * {@code finalCost} is 0 for a refund.
     *
     * @param clearsBucket whether the completion refills the bucket
     */
    default void onSettlement(LimitResult acquisition, long finalCost, boolean clearsBucket) {}

    /** Called when a lockout becomes final, because the call that started it stays counted. */
    default void onLockout(LimitResult result) {}

    /** Returns whether this observer reads {@code elapsedNanos}. The value is 0 unless an observer requires timing. */
    default boolean requiresTiming() {
        return false;
    }

    /** Called before a pause is written to the bucket of {@code request}. */
    default void onPause(LimitRequest request) {}
}
