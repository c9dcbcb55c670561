package io.ratelimit.internal.engine.decision;

import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.model.Grant;

/** Follows the permits for which calls wait without a reservation. Its methods may run on a store's event loop. */
public interface PermitObserver {
    /** Records that {@code request} has acquired concurrency permits. */
    void onPermitAcquired(LimitRequest request, Grant grant);

    /** Records a completion that may unblock a waiting call. */
    void onPermitReleased(LimitRequest request);

    /** Returns whether recent permits went to calls with a lower rank than {@code request}. */
    boolean outranksRecentCalls(LimitRequest request);
}
