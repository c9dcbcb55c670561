package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.RateLimitExchangeFilter;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.adapter.outbound.OutboundRequest;
import io.ratelimit.internal.caller.CallContext;
import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.web.reactive.function.client.ClientRequest;
import org.springframework.web.reactive.function.client.ClientResponse;
import org.springframework.web.reactive.function.client.ExchangeFunction;
import reactor.core.publisher.Mono;
import reactor.core.publisher.SignalType;

/** Applies the limits to a {@code WebClient}. A call waits for its permits without blocking a thread. */
public record ReactiveInterceptor(HostLimits limits) implements RateLimitExchangeFilter {
    /** The request attribute that holds the {@link OutboundExchange}. */
    static final String EXCHANGE_ATTRIBUTE = OutboundExchange.class.getName();

    @Override
    public Mono<ClientResponse> filter(ClientRequest request, ExchangeFunction next) {
        return Mono.deferContextual(context -> {
            // The filter can be registered twice on one client. Only the outer filter creates an exchange.
            OutboundExchange exchange = request.attributes().containsKey(EXCHANGE_ATTRIBUTE)
                    ? null
                    : limits.createExchange(
                            new OutboundRequest(
                                    request, request.method().name(), request.url(), request.headers()::getFirst),
                            () -> context.<CallContext>getOrEmpty(CallContext.class)
                                    .orElseGet(limits::getInboundCall));
            if (exchange == null) {
                return next.exchange(request);
            }
            return Mono.fromFuture(exchange.beginAttemptAsync())
                    .doOnDiscard(OutboundExchange.class, OutboundExchange::refundAttempt)
                    .flatMap(_ -> sendRequest(exchange, request, next));
        });
    }

    private static Mono<ClientResponse> sendRequest(
            OutboundExchange exchange, ClientRequest request, ExchangeFunction next) {
        AtomicBoolean responseReceived = new AtomicBoolean();
        return Mono.defer(() -> next.exchange(ClientRequest.from(request)
                        .attribute(EXCHANGE_ATTRIBUTE, exchange)
                        .build()))
                .map(response -> {
                    exchange.recordResponse(
                            response.statusCode().value(), response.headers().asHttpHeaders());
                    responseReceived.set(true);
                    return exchange.holdsConcurrencyPermits() ? releasePermitsAfterBody(response, exchange) : response;
                })
                .doOnError(exchange::recordFailure)
                .doFinally(signal -> {
                    // A response that arrives after a cancellation is discarded. Its body is never consumed, so its
                    // permits are released here.
                    if (!responseReceived.get() || signal == SignalType.CANCEL) {
                        exchange.recordCancellation();
                    }
                });
    }

    /**
     * Returns a response that releases the concurrency permits when its body terminates or is cancelled. The release
     * precedes the terminal signal, because the subscriber may start its next call on that signal.
     */
    private static ClientResponse releasePermitsAfterBody(ClientResponse response, OutboundExchange exchange) {
        return response.mutate()
                .body(body -> body.doOnTerminate(exchange::releasePermits).doOnCancel(exchange::releasePermits))
                .build();
    }
}
