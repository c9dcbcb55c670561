package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.BlockingTransport;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.adapter.outbound.OutboundRequest;
import java.io.IOException;
import java.io.InputStream;
import java.util.concurrent.CompletableFuture;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpRequest;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.client.ClientHttpResponse;

/** Sends a request of a {@code RestClient} or a {@code RestTemplate}. */
abstract class SpringTransport extends BlockingTransport<ClientHttpResponse> {

    /**
     * The request attribute that holds the {@link OutboundExchange}. Spring preserves request attributes across
     * interceptors, so the attribute identifies a request even if an interceptor changes its URL.
     */
    private static final String EXCHANGE_ATTRIBUTE = OutboundExchange.class.getName();

    private final HttpRequest request;

    SpringTransport(HttpRequest request) {
        this.request = request;
    }

    protected abstract ClientHttpResponse sendSpringRequest() throws IOException;

    final ClientHttpResponse executeWithLimits(HostLimits limits) throws IOException {
        return executeWithLimits(limits, toOutboundRequest(request));
    }

    @Override
    protected final boolean isMarkedAsPartOf(OutboundExchange exchange) {
        return exchange.equals(request.getAttributes().get(EXCHANGE_ATTRIBUTE));
    }

    @Override
    protected final ClientHttpResponse sendRequest() throws IOException {
        OutboundExchange exchange = findCurrentExchange();
        if (exchange != null) {
            request.getAttributes().put(EXCHANGE_ATTRIBUTE, exchange);
        }
        return sendSpringRequest();
    }

    static OutboundRequest toOutboundRequest(HttpRequest request) {
        return new OutboundRequest(
                request, request.getMethod().name(), request.getURI(), request.getHeaders()::getFirst);
    }

    @Override
    protected final CompletableFuture<?> recordResponse(OutboundExchange exchange, ClientHttpResponse response)
            throws IOException {
        try {
            return exchange.recordResponse(response.getStatusCode().value(), response.getHeaders());
        } catch (IOException | RuntimeException e) {
            response.close();
            throw e;
        }
    }

    @Override
    protected final ClientHttpResponse releaseOnClose(ClientHttpResponse response, Runnable releaseAction) {
        return new ReleasingResponse(response, releaseAction);
    }

    private record ReleasingResponse(ClientHttpResponse response, Runnable releaseAction)
            implements ClientHttpResponse {
        @Override
        public HttpStatusCode getStatusCode() throws IOException {
            return response.getStatusCode();
        }

        @Override
        public String getStatusText() throws IOException {
            return response.getStatusText();
        }

        @Override
        public HttpHeaders getHeaders() {
            return response.getHeaders();
        }

        /**
         * Returns a stream that also runs {@code releaseAction}, because Spring does not close a response whose body is
         * returned to the caller as a stream.
         */
        @Override
        public InputStream getBody() throws IOException {
            return new ReleasingInputStream(response.getBody(), releaseAction);
        }

        @Override
        public void close() {
            try {
                response.close();
            } finally {
                releaseAction.run();
            }
        }
    }
}
