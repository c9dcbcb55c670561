package io.ratelimit.internal.adapter.outbound;

import io.ratelimit.internal.platform.thread.Futures;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Sends a request through a blocking HTTP client, under the limits of an {@link OutboundExchange}.
 *
 * @param <R> the client's response type
 */
public abstract class BlockingTransport<R> {
    private static final ScopedValue<@Nullable OutboundExchange> CURRENT_EXCHANGE = ScopedValue.newInstance();

    protected abstract R sendRequest() throws IOException;

    /**
     * Returns whether an outer layer of the client has marked the request as part of {@code exchange}. The mark
     * identifies the request even if an interceptor has changed its URL.
     */
    protected boolean isMarkedAsPartOf(OutboundExchange exchange) {
        return false;
    }

    /** Passes the response to {@link OutboundExchange#recordResponse}, and returns its result. */
    protected abstract CompletableFuture<?> recordResponse(OutboundExchange exchange, R response) throws IOException;

    /** Returns a response that runs {@code releaseAction} when it, or the stream of its body, is closed. */
    protected abstract R releaseOnClose(R response, Runnable releaseAction) throws IOException;

    /** Returns the exchange that an outer layer of the client is running on this thread, if any. */
    public static @Nullable OutboundExchange findCurrentExchange() {
        return CURRENT_EXCHANGE.isBound() ? CURRENT_EXCHANGE.get() : null;
    }

    /**
     * Sends {@code request} under the limits that match it. If the limits are installed in two layers of one client,
     * each attempt is still counted once.
     */
    public final R executeWithLimits(HostLimits limits, OutboundRequest request) throws IOException {
        OutboundExchange outerExchange = findCurrentExchange();
        if (outerExchange != null
                && (isMarkedAsPartOf(outerExchange)
                        || outerExchange.getRequest().hasSameTarget(request))) {
            return sendAttempt(outerExchange);
        }
        OutboundExchange exchange = limits.createExchange(request, limits::getInboundCall);
        if (exchange == null) {
            // An interceptor may send a separate request. Unbinding the outer exchange prevents that request from being
            // counted as one of its attempts.
            return outerExchange == null
                    ? sendRequest()
                    : ScopedValue.where(CURRENT_EXCHANGE, null).call(this::sendRequest);
        }
        R response = ScopedValue.where(CURRENT_EXCHANGE, exchange).call(() -> sendAttempt(exchange));
        return exchange.holdsConcurrencyPermits() ? releaseOnClose(response, exchange::releasePermits) : response;
    }

    /**
     * Admits and sends one attempt. If the response requests a pause, waits until the pause is written to the store, so
     * that it applies to the caller's retry and on every other instance.
     */
    private R sendAttempt(OutboundExchange exchange) throws IOException {
        exchange.beginAttempt();
        try {
            R response = sendRequest();
            Futures.joinUnlessOnEventLoop(recordResponse(exchange, response));
            return response;
        } catch (IOException | RuntimeException | Error e) {
            exchange.recordFailure(e);
            throw e;
        }
    }
}
