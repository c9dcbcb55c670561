package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.BlockingTransport;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.platform.thread.Futures;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.apache.hc.client5.http.classic.ExecChain;
import org.apache.hc.client5.http.classic.ExecChainHandler;
import org.apache.hc.client5.http.impl.ChainElement;
import org.apache.hc.client5.http.impl.classic.HttpClientBuilder;
import org.apache.hc.core5.http.ClassicHttpRequest;
import org.apache.hc.core5.http.ClassicHttpResponse;
import org.apache.hc.core5.http.HttpException;
import org.apache.hc.core5.http.HttpResponse;
import org.springframework.http.HttpHeaders;

/**
 * Applies the limits to each attempt of Apache's classic client. This handler runs inside the client's retry loop,
 * which by default retries a request after a 429 or 503 response.
 */
public final class ApacheRetryHandler implements ExecChainHandler {
    static final String HANDLER_NAME = "ratelimit";

    private ApacheRetryHandler() {}

    public static void installHandler(HttpClientBuilder builder) {
        builder.addExecInterceptorBefore(ChainElement.PROTOCOL.name(), HANDLER_NAME, new ApacheRetryHandler());
    }

    @Override
    public ClassicHttpResponse execute(ClassicHttpRequest request, ExecChain.Scope scope, ExecChain chain)
            throws IOException, HttpException {
        OutboundExchange exchange = BlockingTransport.findCurrentExchange();
        if (exchange == null) {
            return chain.proceed(request, scope);
        }
        exchange.beginAttempt();
        try {
            ClassicHttpResponse response = chain.proceed(request, scope);
            Futures.joinUnlessOnEventLoop(recordResponse(exchange, response));
            return response;
        } catch (IOException e) {
            exchange.recordFailure(e);
            throw e;
        }
    }

    /**
     * Records {@code response} in {@code exchange}, unless it is a redirect. Following a redirect is part of the same
     * attempt.
     */
    static CompletableFuture<?> recordResponse(OutboundExchange exchange, HttpResponse response) {
        if (response.getCode() / 100 == 3) {
            return Futures.COMPLETED;
        }
        HttpHeaders headers = new HttpHeaders();
        response.headerIterator().forEachRemaining(header -> headers.add(header.getName(), header.getValue()));
        return exchange.recordResponse(response.getCode(), headers);
    }
}
