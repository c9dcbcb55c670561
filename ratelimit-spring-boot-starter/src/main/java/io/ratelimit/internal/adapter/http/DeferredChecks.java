package io.ratelimit.internal.adapter.http;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

/** The checks that {@link CheckDeferrer} has deferred for one request. The deferral ends once. */
public final class DeferredChecks {
    private final WebCall call;
    private final List<LimitRequest> requests;
    private final AtomicBoolean ended = new AtomicBoolean();
    private final CompletableFuture<Void> endFuture = new CompletableFuture<>();

    DeferredChecks(WebCall call, List<LimitRequest> requests) {
        this.call = call;
        this.requests = requests;
    }

    public boolean hasPostCallExpressions() {
        return requests.stream()
                .anyMatch(request -> requireNonNull(request.binding()).hasPostCallExpressions());
    }

    /**
     * Ends the deferral, because the request has passed authentication or was rejected. Returns the deferred requests, or
     * an empty list if the deferral has already ended.
     */
    List<LimitRequest> endWithoutCounting() {
        if (ended.getAndSet(true)) {
            return List.of();
        }
        endFuture.complete(null);
        call.webSupport.checkDeferrer().endDeferral(requests);
        return requests;
    }

    /** Counts the request unless the deferral has ended. Must be called when the filter chain has ended. */
    public CompletableFuture<Void> countUnlessEnded() {
        if (!ended.getAndSet(true)) {
            call.webSupport
                    .checkDeferrer()
                    .countRequests(call, requests)
                    .whenComplete((_, failure) -> Futures.completeFuture(endFuture, null, failure));
        }
        return endFuture;
    }
}
