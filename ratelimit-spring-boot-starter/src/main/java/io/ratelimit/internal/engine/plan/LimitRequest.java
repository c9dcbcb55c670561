package io.ratelimit.internal.engine.plan;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Share;
import io.ratelimit.internal.model.ThreadUsage;
import io.ratelimit.internal.store.BucketRequest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A call's request to one bucket, with the binding and variables that the engine needs to complete the call. A store
 * uses only the {@link BucketRequest} part.
 *
 * @param binding the binding of the method or path that created the request, or null for a programmatic call
 */
public record LimitRequest(
        BucketKey key,
        Quota quota,
        BucketCommand command,
        @Nullable LimitBinding binding,
        Variables variables) implements BucketRequest {

    /** Creates a request that acquires {@code cost} permits, for a programmatic call. */
    public static LimitRequest of(BucketKey key, Quota quota, long cost, CallContext call) {
        return new LimitRequest(key, quota, Acquire.of(cost, 0), null, Variables.of(call));
    }

    /**
     * Returns {@code requests} with {@code request} added, unless {@code request} is null or its bucket is already in
     * the list.
     */
    public static List<LimitRequest> addIfAbsent(List<LimitRequest> requests, @Nullable LimitRequest request) {
        if (request == null || requests.isEmpty()) {
            return request == null ? requests : List.of(request);
        }
        for (LimitRequest existingRequest : requests) {
            if (existingRequest.key.isSameBucket(request.key)) {
                return requests;
            }
        }
        List<LimitRequest> extendedRequests = new ArrayList<>(requests);
        extendedRequests.add(request);
        return extendedRequests;
    }

    @Override
    public LimitRequest withCommand(BucketCommand newCommand) {
        return new LimitRequest(key, quota, newCommand, binding, variables);
    }

    /**
     * Returns a copy that may wait for {@code maxWaitNanos}. Only an acquisition under an enforced limit can wait, so
     * any other request is returned unchanged.
     */
    public LimitRequest withMaxWait(long maxWaitNanos) {
        return command instanceof Acquisition acquisition && isEnforced()
                ? withCommand(acquisition.withMaxWait(Math.max(0, maxWaitNanos)))
                : this;
    }

    /** Converts an acquisition to a check with {@code checkFactory}. Any other request is returned unchanged. */
    public LimitRequest toCheck(Function<Acquisition, BucketCommand.Check> checkFactory) {
        return command instanceof Acquisition acquisition ? withCommand(checkFactory.apply(acquisition)) : this;
    }

    /** Returns a copy of this acquisition that competes for concurrency permits in the group {@code share}. */
    public LimitRequest withShare(Share share) {
        int demand = getCall().getThreadDemand();
        ThreadUsage threadUsage =
                demand == 0 ? ThreadUsage.UNBOUNDED : new ThreadUsage(getCall().getServerThreadCount(), demand);
        return withCommand(new AcquireShare(getPermits(), getMaxWaitNanos(), share, threadUsage, false));
    }

    /** Returns the tenant of {@code share} as the key of an adaptive limit, and {@code key} for any other limit. */
    static BucketKey selectKey(BucketKey key, Share share) {
        return key.getLimit().getDefinition().quota().isAdaptive()
                ? BucketKey.of(
                        key.getLimit(), share.tenant().isEmpty() ? BucketKey.ALL : share.tenant(), CallContext.NONE)
                : key;
    }

    public LimitRequest toChargeRequest() {
        return withCommand(new Charge(getPermits()));
    }

    /**
     * Returns a request that pauses this bucket for {@code duration}, or for the limit's {@code maxPause} if that is
     * shorter.
     */
    public LimitRequest toPauseRequest(Duration duration) {
        Duration maxPause = getLimit().getDefinition().maxPause();
        return withCommand(new Pause((duration.compareTo(maxPause) < 0 ? duration : maxPause).toNanos()));
    }

    public long getPermits() {
        return command.permits();
    }

    public long getMaxWaitNanos() {
        return command.maxWaitNanos();
    }

    public boolean isLoginAttempt() {
        return command.findLoginAttempt() != null;
    }

    public CallContext getCall() {
        return variables.call();
    }

    public boolean isEnforced() {
        return quota.isEnforced();
    }
}
