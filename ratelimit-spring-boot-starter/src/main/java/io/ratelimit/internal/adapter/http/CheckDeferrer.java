package io.ratelimit.internal.adapter.http;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.adaptive.AdaptiveStore;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Defers the checks that would make a round trip before authentication, while an adaptive limit may shed the request
 * after authentication. A shed request then makes no round trip.
 *
 * <p>A request that fails authentication is counted afterwards. To keep password guesses bounded, a key may have only as
 * many uncounted requests in authentication as its cached bucket has permits. Any further request is rejected, as
 * an exact check would have rejected it.
 */
public final class CheckDeferrer {
    private static final Duration RETRY_DELAY = Duration.ofSeconds(1);

    private final RateLimitEngine engine;
    private final PathLimits pathLimits;

    /** For each bucket, the cost of the deferred requests that have neither passed authentication nor been counted. */
    private final Map<BucketId, Long> deferredPermits = new ConcurrentHashMap<>();

    public CheckDeferrer(RateLimitEngine engine, PathLimits pathLimits) {
        this.engine = engine;
        this.pathLimits = pathLimits;
    }

    /**
     * Returns the requests that {@code call} defers. The caller must pass them to {@link #endDeferral}.
     *
     * @throws RateLimitException if earlier deferred requests may exhaust a bucket
     */
    List<LimitRequest> deferRequests(WebCall call, List<LimitRequest> requests) {
        if (!isSheddingLikely(call) || pathLimits.isSecurityEndpoint(call.getPath(), call.getHttpMethod())) {
            return List.of();
        }
        List<LimitRequest> deferredRequests = new ArrayList<>();
        LimitRequest excessRequest = null;
        for (LimitRequest request : requests.stream().filter(this::isDeferrable).toList()) {
            long totalPermits = deferredPermits.merge(request.key().getId(), getReservedPermits(request), Long::sum);
            boolean isExcess = request.isEnforced() && exceedsBucket(request, totalPermits);
            if (isExcess && needsStoreToReject(request)) {
                endDeferral(List.of(request));
            } else {
                deferredRequests.add(request);
                excessRequest = isExcess ? request : excessRequest;
            }
        }
        if (excessRequest != null) {
            endDeferral(deferredRequests);
            throw engine.rejectRequest(excessRequest, RETRY_DELAY).toException();
        }
        return List.copyOf(deferredRequests);
    }

    /** A request that its bucket will probably reject is not deferred, so that it gets no attempt to authenticate. */
    private boolean isDeferrable(LimitRequest request) {
        return engine.getBucketStore().findLocalStore(request) == null
                && pathLimits.isDeferrable(request.getLimit())
                && !(request.isEnforced() && exceedsBucket(request, getReservedPermits(request)));
    }

    /** Returns whether a rejection with a short retry delay would be wrong, because the call may wait or the bucket never refills. */
    private static boolean needsStoreToReject(LimitRequest request) {
        return request.getMaxWaitNanos() > 0 || request.quota().window().isLifetime();
    }

    private boolean exceedsBucket(LimitRequest request, long permits) {
        return !request.quota().isSoft()
                && (permits > request.quota().getCapacity()
                        || engine.getBucketStore().predictsRejection(request.withCommand(Acquire.of(permits, 0))));
    }

    private boolean isSheddingLikely(WebCall call) {
        for (Route route : pathLimits.getAdaptiveRoutesAfterAuthentication()) {
            Limit limit = route.binding().getLimit();
            AdaptiveStore.AdaptiveStatus status = engine.findAdaptiveStatus(limit);
            Long currentLimit = status == null ? null : status.currentLimit();
            if (status != null
                    && currentLimit != null
                    && (status.overloaded()
                            || 2 * limit.getStatistics().activePermits.sum() >= currentLimit)
                    && limit.getEffectiveQuota(null, engine.getTicker()).isEnforced()
                    && route.matchesRequest(call.getPath(), call.getHttpMethod())) {
                return true;
            }
        }
        return false;
    }

    void endDeferral(List<LimitRequest> requests) {
        for (LimitRequest request : requests) {
            long permits = getReservedPermits(request);
            deferredPermits.computeIfPresent(
                    request.key().getId(), (_, totalPermits) -> totalPermits > permits ? totalPermits - permits : null);
        }
    }

    private static long getReservedPermits(LimitRequest request) {
        return Math.clamp(request.getPermits(), 1, Integer.MAX_VALUE);
    }

    /**
     * Counts the deferred {@code requests} of a call that did not pass authentication, and ends their deferral. A rejection
     * comes too late to affect the call, and is reported only if it starts a lockout.
     */
    CompletableFuture<Void> countRequests(WebCall call, List<LimitRequest> requests) {
        List<LimitRequest> rateRequests = requests.stream()
                .filter(request -> !request.quota().isConcurrency())
                .map(request -> request.withMaxWait(0))
                .toList();
        CompletableFuture<Void> countFuture = rateRequests.isEmpty()
                ? Futures.COMPLETED
                : engine.attemptAdmission(rateRequests, call, rejection -> !rejection.hasStartedLockout())
                        .thenAccept(permit -> {
                            LimitResult rejection = permit.findRejection();
                            if (rejection == null) {
                                call.recordPathPermit(permit);
                            } else if (!rejection.isCounted()) {
                                // The store is unavailable. A charge is recorded locally, and is written later.
                                engine.chargeRequests(rateRequests);
                            }
                        });
        return countFuture.whenComplete((_, _) -> endDeferral(requests));
    }
}
