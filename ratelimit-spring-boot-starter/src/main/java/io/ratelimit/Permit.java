package io.ratelimit;

import java.util.List;

/**
 * The permits that one call has reserved. Complete the call with {@link #close} to keep the permits charged, or with
 * {@link #cancel} to refund them. Only the first completion takes effect. This type is thread-safe.
 *
 * <pre>{@code
 * try (Permit permit = rateLimiter.request("reports", customer).reserve()) {
 *     if (!render(report)) {
 *         permit.cancel();
 *     }
 * }
 * }</pre>
 */
public interface Permit extends AutoCloseable {
    /**
     * Returns the decision that was made when the permits were requested. Completing the call does not change the
     * decision.
     */
    Decision decision();

    /**
     * Completes the call and refunds its permits. Permits that the bucket has already replenished are not refunded.
     *
     * <p>This method blocks until the store responds, except on an event loop. During a store outage, the refund is
     * written after the store recovers.
     */
    void cancel();

    /**
     * Replaces the reserved cost with {@code actualCost}. If the actual cost is lower, the difference is refunded. If
     * it is higher, the difference is charged, even if usage then exceeds the limit.
     *
     * <p>Only the first settlement takes effect, and it takes effect even after {@link #close}. Nothing changes the
     * charge after that settlement. This method blocks until the store responds, except on an event loop.
     *
     * @param actualCost the number of permits that the call actually used
     * @throws InvalidRateLimitRequestException if {@code actualCost} is negative or greater than 10<sup>15</sup>, or if
     *     the limit is a concurrency limit. The reserved cost then remains charged.
     */
    void settle(long actualCost);

    /**
     * Returns the Reactor context key for the permit of the limit named {@code limitName}. A publisher that a
     * rate-limited method returns can use this key to read its {@code Permit} from the context.
     */
    static Object contextKey(String limitName) {
        return List.of(Permit.class, limitName);
    }

    /** Completes the call and keeps its permits charged. For a concurrency limit, this method releases the permits. */
    @Override
    void close();
}
