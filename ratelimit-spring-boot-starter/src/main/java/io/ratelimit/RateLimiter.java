package io.ratelimit;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Checks limits from application code. The starter provides a thread-safe bean of this type.
 *
 * <p>In every method, {@code name} is the name of a declared limit, and {@code key} selects one bucket of that limit. A
 * key is a string, a number, a UUID, an enum, or a list or record of such values. Keys are compared by their canonical
 * text, so {@code 42} and {@code "42"} are the same key. If the key is null or blank, the call counts against a bucket
 * for the caller of the current request.
 *
 * <p>{@link RateLimitRequest} describes the exceptions that a check can throw.
 */
public interface RateLimiter {
    /**
     * Creates a request for one permit from the bucket for {@code key}. No permit is acquired until the request is
     * executed, for example with {@link RateLimitRequest#tryAcquire()}.
     */
    RateLimitRequest request(String name, @Nullable Object key);

    /** Acquires one permit if it is available now. The returned decision reports whether the permit was acquired. */
    default Decision tryAcquire(String name, @Nullable Object key) {
        return request(name, key).tryAcquire();
    }

    /** Acquires {@code cost} permits if all of them are available now, and otherwise acquires no permits. */
    default Decision tryAcquire(String name, @Nullable Object key, long cost) {
        return request(name, key).cost(cost).tryAcquire();
    }

    /**
     * Acquires {@code cost} permits if all of them are available now, and otherwise acquires no permits. This method
     * never blocks or throws, and reports failures through the returned future.
     */
    default CompletableFuture<Decision> tryAcquireAsync(String name, @Nullable Object key, long cost) {
        return request(name, key).cost(cost).tryAcquireAsync();
    }

    /**
     * Acquires {@code cost} permits, and blocks for up to {@code maxWait} until they are available. If the permits will
     * not be available within that time, this method immediately returns a decision that is not allowed.
     */
    default Decision acquire(String name, @Nullable Object key, long cost, Duration maxWait) {
        return request(name, key).cost(cost).maxWait(maxWait).tryAcquire();
    }

    /** Checks whether one permit is available now, without acquiring it or creating a bucket. */
    default Decision peek(String name, @Nullable Object key) {
        return request(name, key).peek();
    }

    /**
     * Returns the permit that the current call holds for the limit {@code name}. The current call is the rate-limited
     * method or HTTP request that this thread is executing. You can keep the permit and settle it later, on any thread.
     *
     * <p>If the limit did not apply to the current call, for example because its mode is {@code OFF}, the methods of
     * the returned permit do nothing.
     *
     * @throws IllegalStateException if this thread is not executing a method or request that has the limit
     */
    Permit current(String name);

    /**
     * Resets the bucket for {@code key}, so that all its permits are available again.
     *
     * @return whether the bucket was in use before the reset
     */
    boolean reset(String name, @Nullable Object key);
}
