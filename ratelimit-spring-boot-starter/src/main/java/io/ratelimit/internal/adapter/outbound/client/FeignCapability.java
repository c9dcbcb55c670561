package io.ratelimit.internal.adapter.outbound.client;

import feign.Capability;
import feign.Client;
import feign.Request;
import feign.Response;
import io.ratelimit.internal.adapter.outbound.BlockingTransport;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.adapter.outbound.OutboundRequest;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.charset.Charset;
import java.util.Collection;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.web.util.UriComponentsBuilder;

/**
 * Applies the limits to each attempt of a Feign client, including the retries of its {@code Retryer}. This type is
 * public because Feign invokes it by reflection.
 */
public record FeignCapability(HostLimits limits) implements Capability {
    @Override
    public Client enrich(Client client) {
        if (!limits.isEnabled()) {
            return client;
        }
        return (request, options) ->
                new FeignTransport(client, request, options).executeWithLimits(limits, toOutboundRequest(request));
    }

    private static OutboundRequest toOutboundRequest(Request request) {
        return new OutboundRequest(
                request,
                request.httpMethod().name(),
                parseUrl(request.url()),
                name -> toHttpHeaders(request.headers()).getFirst(name));
    }

    /**
     * Parses {@code url}, and falls back to a lenient parser, because Feign's default client accepts characters that
     * {@link URI} rejects.
     */
    private static URI parseUrl(String url) {
        try {
            return new URI(url);
        } catch (URISyntaxException e) {
            return UriComponentsBuilder.fromUriString(url, UriComponentsBuilder.ParserType.WHAT_WG)
                    .build()
                    .toUri();
        }
    }

    private static HttpHeaders toHttpHeaders(Map<String, Collection<String>> valuesByName) {
        HttpHeaders headers = new HttpHeaders();
        valuesByName.forEach((name, headerValues) -> headerValues.forEach(value -> headers.add(name, value)));
        return headers;
    }

    private static final class FeignTransport extends BlockingTransport<Response> {
        private final Client client;
        private final Request request;
        private final Request.Options options;

        FeignTransport(Client client, Request request, Request.Options options) {
            this.client = client;
            this.request = request;
            this.options = options;
        }

        @Override
        protected Response sendRequest() throws IOException {
            return client.execute(request, options);
        }

        @Override
        protected CompletableFuture<?> recordResponse(OutboundExchange exchange, Response response) {
            return exchange.recordResponse(response.status(), toHttpHeaders(response.headers()));
        }

        @Override
        protected Response releaseOnClose(Response response, Runnable releaseAction) {
            if (response.body() == null || response.body().isRepeatable()) {
                releaseAction.run();
                return response;
            }
            return response.toBuilder()
                    .body(new ReleasingBody(response.body(), releaseAction))
                    .build();
        }
    }

    private record ReleasingBody(Response.Body body, Runnable releaseAction) implements Response.Body {
        @Override
        public @Nullable Integer length() {
            return body.length();
        }

        @Override
        public boolean isRepeatable() {
            return false;
        }

        @Override
        public InputStream asInputStream() throws IOException {
            return new ReleasingInputStream(body.asInputStream(), releaseAction);
        }

        @Override
        public Reader asReader(Charset charset) throws IOException {
            return new InputStreamReader(asInputStream(), charset);
        }

        @Override
        public void close() throws IOException {
            try {
                body.close();
            } finally {
                releaseAction.run();
            }
        }
    }
}
