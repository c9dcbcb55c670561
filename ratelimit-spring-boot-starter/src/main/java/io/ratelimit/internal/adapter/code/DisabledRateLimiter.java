package io.ratelimit.internal.adapter.code;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.Usage;
import io.ratelimit.internal.engine.permit.UnlimitedPermit;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The {@link RateLimiter} bean when {@code ratelimit.enabled=false}. It allows every call. */
public final class DisabledRateLimiter implements RateLimiter {
    @Override
    public RateLimitRequest request(String name, @Nullable Object key) {
        return new UnlimitedRequest();
    }

    @Override
    public boolean reset(String name, @Nullable Object key) {
        return false;
    }

    @Override
    public Permit current(String name) {
        return UnlimitedPermit.INSTANCE;
    }

    private record UnlimitedRequest() implements RateLimitRequest {
        @Override
        public RateLimitRequest cost(long cost) {
            return this;
        }

        @Override
        public RateLimitRequest tier(@Nullable String tier) {
            return this;
        }

        @Override
        public RateLimitRequest priority(int priority) {
            return this;
        }

        @Override
        public RateLimitRequest shareBy(@Nullable Object value) {
            return this;
        }

        @Override
        public RateLimitRequest maxWait(Duration maxWait) {
            return this;
        }

        @Override
        public CompletableFuture<Decision> tryAcquireAsync() {
            return completedFuture(UnlimitedPermit.INSTANCE.decision());
        }

        @Override
        public Decision tryAcquire() {
            return UnlimitedPermit.INSTANCE.decision();
        }

        @Override
        public Decision peek() {
            return UnlimitedPermit.INSTANCE.decision();
        }

        @Override
        public Permit reserve() {
            return UnlimitedPermit.INSTANCE;
        }

        @Override
        public CompletableFuture<Permit> reserveAsync() {
            return completedFuture(UnlimitedPermit.INSTANCE);
        }

        @Override
        public Permit tryReserve() {
            return UnlimitedPermit.INSTANCE;
        }

        @Override
        public void pause(Duration duration) {}

        @Override
        public Decision charge() {
            return UnlimitedPermit.INSTANCE.decision();
        }

        @Override
        public Usage usage() {
            Instant now = Instant.now();
            return new Usage(Long.MAX_VALUE, 0, Long.MAX_VALUE, now, now);
        }

        @Override
        public Usage previousUsage() {
            Instant now = Instant.now();
            return new Usage(0, 0, 0, now, now);
        }
    }
}
