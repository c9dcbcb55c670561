package io.ratelimit;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * A request for permits from one bucket of a limit. A request is immutable, acquires no permits until it is executed by
 * a method such as {@link #tryAcquire}, and can be executed any number of times.
 *
 * <p>Executing a request throws {@link IllegalArgumentException} if the limit is unknown or {@code maxWait} is
 * negative. It throws {@link InvalidRateLimitRequestException} if the key is invalid, the cost is negative, or the tier
 * cannot be determined. It throws {@link RateLimitUnavailableException} if the store cannot make a decision.
 *
 * <p>The methods that return a future never block or throw, and report failures through the future. Cancelling the
 * future ends any wait, and no permits are acquired.
 */
public interface RateLimitRequest {
    /** Returns a copy of this request that acquires {@code cost} permits. The default cost is 1. */
    RateLimitRequest cost(long cost);

    /**
     * Returns a copy of this request that uses the quota of {@code tier}. If {@code tier} is null, which is the
     * default, the limit's {@code tier} expression selects the tier.
     */
    RateLimitRequest tier(@Nullable String tier);

    /**
     * Returns a copy of this request that waits up to {@code maxWait} for its permits. If the permits will not be
     * available within that time, the request is rejected immediately. By default, a request does not wait.
     */
    RateLimitRequest maxWait(Duration maxWait);

    /**
     * Returns a copy of this request with {@code priority}, which is 0 by default. If an adaptive or a concurrency limit
     * is full, a request with a higher priority goes first. A rate limit does not support priorities.
     */
    RateLimitRequest priority(int priority);

    /**
     * Returns a copy of this request that belongs to the tenant {@code value}, which may have any type that a key may
     * have. If an adaptive or a concurrency limit is full, the tenants of one priority get fair shares of its permits. A
     * rate limit does not support tenants.
     */
    RateLimitRequest shareBy(@Nullable Object value);

    /**
     * Acquires either the whole cost or no permits. The permits cannot be refunded. For a concurrency limit, use
     * {@link #reserve} instead.
     *
     * @return the decision, which reports whether the permits were acquired
     * @throws InvalidRateLimitRequestException if the limit is a concurrency limit
     */
    Decision tryAcquire();

    /**
     * Acquires either the whole cost or no permits, without blocking.
     *
     * @return a future that completes with the decision
     * @see #tryAcquire()
     */
    CompletableFuture<Decision> tryAcquireAsync();

    /** Returns the decision that this request would get now, without acquiring permits or creating a bucket. */
    Decision peek();

    /** Returns the current usage of the bucket, without acquiring permits or creating a bucket. */
    Usage usage();

    /**
     * Returns the usage of the calendar period before the current one. Its {@code limit} is the limit that applied to
     * that period's last call. If nothing was used, {@code limit}, {@code used} and {@code remaining} are all 0.
     *
     * @throws InvalidRateLimitRequestException if the limit's window is not a day, a week, a month or a year
     */
    Usage previousUsage();

    /**
     * Charges the cost unconditionally, even if usage then exceeds the limit.
     *
     * @return a decision that is always allowed, and that reports the remaining permits
     * @throws InvalidRateLimitRequestException if the limit is a concurrency limit, or if the cost is greater than
     *     10<sup>15</sup>
     */
    Decision charge();

    /**
     * Pauses the bucket on every instance, for example because a provider has sent {@code Retry-After}. A paused bucket
     * admits no calls. After the pause, calls resume at the rate of the limit.
     *
     * <p>This method never shortens an existing pause. It blocks until the store responds, except on an event loop.
     *
     * @param duration the duration of the pause, which is capped at the limit's {@code maxPause}. A zero or negative
     *     duration has no effect.
     */
    void pause(Duration duration);

    /**
     * Acquires the cost, and returns a {@link Permit} with which the caller keeps, refunds or settles the charge. For a
     * concurrency limit, the permits are held until the {@code Permit} is closed or cancelled.
     *
     * @throws RateLimitExceededException if the request is rejected
     */
    Permit reserve();

    /**
     * Acquires the cost without blocking.
     *
     * @return a future that completes with the {@link Permit}, or fails with {@link RateLimitExceededException} if the
     *     request is rejected
     * @see #reserve()
     */
    CompletableFuture<Permit> reserveAsync();

    /**
     * Acquires the cost and returns a {@link Permit}, without throwing an exception for a rejection. If the request is
     * rejected, the {@code Permit} holds no permits, and {@link Permit#decision()} returns the details of the
     * rejection.
     *
     * @see #reserve()
     */
    Permit tryReserve();
}
