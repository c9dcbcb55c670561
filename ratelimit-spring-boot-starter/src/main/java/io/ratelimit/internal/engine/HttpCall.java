package io.ratelimit.internal.engine;

import io.ratelimit.Permit;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.thread.Futures;
import java.lang.reflect.Method;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * The operations that a method's limits need from the current HTTP request. The default methods apply to a call outside
 * an HTTP request.
 */
public interface HttpCall extends CallContext {
    HttpCall ABSENT = new HttpCall() {};

    /** The remaining part of a handler invocation, which runs when the permit is available. */
    interface HandlerContinuation {
        @Nullable
        Object run(CallPermit permit) throws Throwable;
    }

    static HttpCall of(CallContext call) {
        return call instanceof HttpCall httpCall ? httpCall : ABSENT;
    }

    /** Returns whether the web framework selected {@code method} as the handler of this request. */
    default boolean isHandler(Method method) {
        return false;
    }

    /**
     * Returns whether a path limit or a handler limit has already charged the bucket of {@code key} for this request.
     */
    default boolean hasChargedBucket(BucketKey key) {
        return false;
    }

    /** Records {@code permit} for this request, and reports its quota in the response headers. */
    default void recordPermit(CallPermit permit, boolean oncePerRequest) {}

    /** Returns the permit that a path or the handler acquired for {@code limit}, or null if there is none. */
    default @Nullable Permit findPermit(Limit limit) {
        return null;
    }

    /** Rewrites the quota headers, for example after a refund. */
    default void writeQuotaHeaders() {}

    /** Records that an adaptive limit has rejected the request, so that {@link #refundPathLimits} refunds every limit. */
    default void markShed() {}

    /** Refunds the path limits, because the request was stopped before its handler began. */
    default CompletableFuture<Void> refundPathLimits() {
        return Futures.COMPLETED;
    }

    /**
     * Defers the completion of {@code permit} until the response completes, if {@code returnValue} is asynchronous,
     * such as a {@code Callable}. Returns whether the completion was deferred.
     */
    default boolean deferCompletionToResponse(CallPermit permit, @Nullable Object returnValue) {
        return false;
    }

    /**
     * Defers the release of the concurrency permits until the body of {@code returnValue} is written. Returns false if
     * it has no body.
     */
    default boolean holdPermitsForBody(@Nullable Object returnValue) {
        return false;
    }

    /** Returns whether the web framework can accept a handler's result after the handler has returned. */
    default boolean canDeferResult() {
        return false;
    }

    /**
     * Runs {@code continuation} when {@code permitFuture} completes, and uses its result instead of the handler's
     * immediate return value.
     */
    default void deferResult(
            CompletableFuture<CallPermit> permitFuture,
            @Nullable Object[] arguments,
            HandlerContinuation continuation) {}

    /** Makes this request responsible for releasing any buffers in {@code arguments} if the handler never runs. */
    default void acquireArgumentOwnership(@Nullable Object[] arguments) {}

    /** Transfers the responsibility for releasing the argument buffers back to the handler, which is about to run. */
    default void releaseArgumentOwnership() {}

    /** Delays the release of the concurrency permits until {@code handlerFuture} completes, if the response ends earlier. */
    default void holdPermitsUntil(CompletableFuture<Void> handlerFuture) {}
}
