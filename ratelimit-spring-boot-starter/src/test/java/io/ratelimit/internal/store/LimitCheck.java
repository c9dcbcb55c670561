package io.ratelimit.internal.store;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.spi.Ticker;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * The request and the latest result for one limit of a call under test. The checks of a call with several limits are
 * linked in {@link #chain}.
 */
public final class LimitCheck {
    final List<LimitCheck> chain = new ArrayList<>(List.of(this));
    final CompletableFuture<Void> decisionFuture = new CompletableFuture<>();
    LimitRequest request;
    volatile LimitResult result;
    volatile CompletableFuture<CallPermit> permitFuture;

    LimitCheck(BucketKey key, Ticker ticker) {
        request = LimitRequest.of(
                key,
                new QuotaResolver(ticker).resolveQuota(key, CallerQuotaParameters.NONE, CallContext.NONE),
                1,
                CallContext.NONE);
    }

    static LimitCheck of(Limit limit, BucketId bucketId, Ticker ticker) {
        return new LimitCheck(BucketKey.of(limit, bucketId), ticker);
    }

    static LimitCheck chainChecks(LimitCheck firstCheck, LimitCheck otherCheck) {
        firstCheck.chain.add(otherCheck);
        return firstCheck;
    }

    public LimitCheck withCostAndMaxWait(long cost, long maxWaitNanos) {
        request = LimitRequest.of(request.key(), getQuota(), cost, CallContext.NONE)
                .withMaxWait(maxWaitNanos);
        return this;
    }

    public LimitCheck toRefund() {
        request = result.toRefundRequest();
        return this;
    }

    public LimitCheck withCommand(BucketCommand command) {
        request = request.withCommand(command);
        return this;
    }

    public LimitCheck findRejectedCheck() {
        LimitResult rejection = LimitResult.findRejection(
                chain.stream().map(check -> check.result).toList());
        return chain.stream()
                .filter(check -> check.result == rejection)
                .findAny()
                .orElse(null);
    }

    public LimitRequest getRequest() {
        return request;
    }

    public BucketCommand getCommand() {
        return request.command();
    }

    public Limit getLimit() {
        return request.getLimit();
    }

    public Quota getQuota() {
        return request.quota();
    }

    public BucketId getBucketId() {
        return request.key().getId();
    }

    public long getCost() {
        return request.getPermits();
    }

    public long getMaxWaitNanos() {
        return request.getMaxWaitNanos();
    }

    public boolean isAllowed() {
        return result.isAllowed();
    }

    public boolean isCounted() {
        return result.isCounted();
    }

    public boolean isCountedByFallback() {
        return result.failure() != null && result.isCounted();
    }

    public boolean holdsPermit() {
        return result.holdsPermit();
    }

    public long getRemaining() {
        return result.getRemaining();
    }

    public long getUsableAt() {
        return result.getUsableAt();
    }

    public StoreFailure getFailure() {
        return result.failure();
    }

    public Decision getDecision() {
        return result.toDecision();
    }

    public RateLimitException getException() {
        return result.toException();
    }
}
