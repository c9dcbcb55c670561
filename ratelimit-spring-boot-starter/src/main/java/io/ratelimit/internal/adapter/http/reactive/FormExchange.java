package io.ratelimit.internal.adapter.http.reactive;

import java.util.Map;
import org.springframework.core.ResolvableType;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferLimitException;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.MultiValueMap;
import org.springframework.web.server.ResponseStatusException;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.ServerWebExchangeDecorator;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * An exchange that buffers a posted form, so that limits can read the form's parameters and the handler can still read
 * the body.
 */
final class FormExchange extends ServerWebExchangeDecorator {
    private final ServerHttpRequest request;
    private final Mono<MultiValueMap<String, String>> formData;

    private FormExchange(ServerWebExchange exchange, byte[] body, FormHttpMessageReader reader) {
        super(exchange);
        request = new ServerHttpRequestDecorator(exchange.getRequest()) {
            @Override
            public Flux<DataBuffer> getBody() {
                return Flux.defer(
                        () -> Flux.just(exchange.getResponse().bufferFactory().wrap(body)));
            }
        };
        // An earlier filter may have parsed the form already, in which case the body is empty.
        formData = body.length == 0
                ? exchange.getFormData()
                : Mono.defer(() -> reader.readMono(ResolvableType.NONE, request, Map.of()))
                        .cache();
    }

    /**
     * Buffers the form of {@code exchange}. Returns {@code exchange} unchanged if its {@code Content-Length} exceeds
     * the maximum size of {@code reader}, because WebFlux would not parse that form either.
     */
    static Mono<ServerWebExchange> readForm(ServerWebExchange exchange, FormHttpMessageReader reader) {
        int maxBytes = reader.getMaxInMemorySize();
        if (maxBytes >= 0 && exchange.getRequest().getHeaders().getContentLength() > maxBytes) {
            return Mono.just(exchange);
        }
        return DataBufferUtils.join(exchange.getRequest().getBody(), maxBytes)
                .map(DataBuffers::readBytesAndRelease)
                .defaultIfEmpty(new byte[0])
                .<ServerWebExchange>map(body -> new FormExchange(exchange, body, reader))
                .onErrorMap(
                        DataBufferLimitException.class, e -> new ResponseStatusException(HttpStatusCode.valueOf(413)));
    }

    @Override
    public ServerHttpRequest getRequest() {
        return request;
    }

    @Override
    public Mono<MultiValueMap<String, String>> getFormData() {
        return formData;
    }
}
