package io.ratelimit.internal.adapter.outbound;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.platform.thread.Futures;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;

/**
 * Tracks the attempts to send one outgoing request. Each attempt is admitted separately, and completes with a response
 * or a failure.
 *
 * <p>Several layers of one client can report the same attempt, such as a request factory and the retry handler of the
 * underlying HTTP library. Only the first report takes effect.
 */
public final class OutboundExchange {
    /**
     * The minimum {@code maxWait} of a retry. A client measures the {@code Retry-After} delay with its own clock, so
     * its retry can arrive just before the bucket's pause ends.
     */
    private static final long MIN_RETRY_WAIT_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final RateLimitEngine engine;
    private final OutboundCall call;
    private volatile @Nullable CallPermit permit;
    private volatile boolean attemptRunning;
    private volatile boolean nextAttemptIsRetry;
    private volatile boolean cancelled;

    OutboundExchange(RateLimitEngine engine, OutboundCall call) {
        this.engine = engine;
        this.call = call;
        // The OpenAI and Anthropic SDKs make a new HTTP client call for each retry, and send the retry count in this
        // header.
        this.nextAttemptIsRetry = !requireNonNullElse(call.getHeader("X-Stainless-Retry-Count"), "0")
                .equals("0");
    }

    OutboundRequest getRequest() {
        return call.getOutboundRequest();
    }

    /**
     * Blocks until a new attempt is admitted, and throws the rejection's exception if the attempt is rejected. Does
     * nothing if an attempt is already running.
     */
    public void beginAttempt() {
        if (!attemptRunning) {
            releasePermits();
            acceptPermit(engine.admitCall(buildRequests(), call.getInboundCall()));
        }
    }

    /**
     * Admits a new attempt without blocking, unless an attempt is already running. A rejection fails the returned
     * future, and cancelling the future ends any wait.
     */
    public CompletableFuture<OutboundExchange> beginAttemptAsync() {
        if (attemptRunning) {
            return completedFuture(this);
        }
        releasePermits();
        return engine.admitCallAsync(buildRequests(), call.getInboundCall(), false, acquiredPermit -> {
            acceptPermit(acquiredPermit);
            return completedFuture(this);
        });
    }

    private List<LimitRequest> buildRequests() {
        return nextAttemptIsRetry
                ? call.getLimitRequests().stream()
                        .map(request -> request.withMaxWait(Math.max(MIN_RETRY_WAIT_NANOS, request.getMaxWaitNanos())))
                        .toList()
                : call.getLimitRequests();
    }

    private void acceptPermit(CallPermit acquiredPermit) {
        LimitResult rejection = acquiredPermit.findRejection();
        if (rejection != null) {
            throw rejection.toException();
        }
        permit = acquiredPermit;
        attemptRunning = true;
        nextAttemptIsRetry = true;
        if (cancelled) {
            // Apache's asynchronous client retries even after its caller has cancelled.
            refundAttempt();
            throw new CancellationException("The caller cancelled the request before its retry");
        }
    }

    /**
     * Completes the running attempt with a response, but does not release its concurrency permits. If the response
     * requests a pause, the returned future completes when the pause is written to the store.
     */
    public CompletableFuture<?> recordResponse(int status, HttpHeaders headers) {
        if (!attemptRunning) {
            return Futures.COMPLETED;
        }
        attemptRunning = false;
        call.setResponse(status, headers);
        Duration pauseDuration = RetryAfterParser.parseRetryDelay(status, headers, engine.getTicker());
        CompletableFuture<?> pauseFuture = pauseDuration.isZero()
                ? Futures.COMPLETED
                : CompletableFuture.allOf(call.getLimitRequests().stream()
                        .map(request -> engine.pauseBucket(request, pauseDuration))
                        .toArray(CompletableFuture<?>[]::new));
        if (requireNonNull(permit).requiresCompletion()) {
            permit.completeWithoutRelease(null, null);
        }
        return pauseFuture;
    }

    public void recordFailure(Throwable failure) {
        if (attemptRunning) {
            attemptRunning = false;
            call.setResponse(0, HttpHeaders.EMPTY);
            requireNonNull(permit).completeCall(null, failure);
        }
        releasePermits();
    }

    /** Completes an attempt that its caller has cancelled. The attempt remains counted against the rate limits. */
    public void recordCancellation() {
        cancelled = true;
        if (permit != null) {
            permit.completeCancelledCall();
        }
    }

    /** Refunds an attempt that was admitted and never sent. */
    public void refundAttempt() {
        attemptRunning = false;
        if (permit != null) {
            permit.refundPermits(_ -> true);
        }
    }

    /** Counts an attempt that the HTTP library has already sent without admission. */
    public void chargeAttempt() {
        engine.chargeRequests(call.getLimitRequests());
    }

    public boolean holdsConcurrencyPermits() {
        return permit != null && permit.holdsConcurrencyPermits();
    }

    /** Releases the concurrency permits of the last attempt. */
    public void releasePermits() {
        if (permit != null) {
            permit.releaseConcurrencyPermits();
        }
    }
}
