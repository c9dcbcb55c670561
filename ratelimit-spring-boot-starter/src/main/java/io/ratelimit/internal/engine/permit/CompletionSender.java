package io.ratelimit.internal.engine.permit;

import io.ratelimit.internal.engine.decision.RequestDecider;
import io.ratelimit.internal.engine.observer.ObserverDispatcher;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.model.BucketOutcome.Committed;
import io.ratelimit.internal.platform.thread.CallbackExecutor;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Sends the requests that complete admitted calls, and reports their effects to the observers. */
public record CompletionSender(
        RequestDecider decider, ObserverDispatcher observers, CallbackExecutor callbackExecutor) {

    /** Sends {@code requests} to the store. The returned future may complete on a store's event loop. */
    CompletableFuture<List<LimitResult>> sendRequests(List<LimitRequest> requests) {
        CompletableFuture<List<LimitResult>> resultsFuture = decider.applyRequests(requests);
        for (LimitRequest request : requests) {
            if (request.getLimit().hasLockout()
                    && (request.command() instanceof Commit || request.command() instanceof Charge)) {
                return callbackExecutor.dispatchCompletion(resultsFuture, true).thenApply(this::reportLockouts);
            }
        }
        return resultsFuture;
    }

    /** Releases concurrency permits on the current thread. Returns false, and does nothing, unless their store is local. */
    boolean tryReleaseLocally(List<LimitRequest> requests) {
        return requests.size() == 1
                && requests.getFirst().quota().isConcurrency()
                && decider.tryApplyLocally(requests.getFirst()) != null;
    }

    /** Reports the lockouts of commits and charges, which a refund can no longer revert. */
    public List<LimitResult> reportLockouts(List<LimitResult> results) {
        for (int i = 0; i < results.size(); i++) {
            LimitResult result = results.get(i);
            if (result.outcome() instanceof Committed committed
                    ? committed.startedLockout()
                    : result.request().command() instanceof Charge && result.hasStartedLockout()) {
                observers.notifyLockedOut(result);
            }
        }
        return results;
    }
}
