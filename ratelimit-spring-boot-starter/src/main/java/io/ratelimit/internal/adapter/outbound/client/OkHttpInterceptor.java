package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.RateLimitException;
import io.ratelimit.RateLimitOkHttpInterceptor;
import io.ratelimit.internal.adapter.outbound.BlockingTransport;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.adapter.outbound.OutboundRequest;
import io.ratelimit.internal.platform.thread.Futures;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import okhttp3.Request;
import okhttp3.Response;
import okhttp3.ResponseBody;
import okio.Buffer;
import okio.ForwardingSource;
import okio.Okio;
import okio.Source;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;

/** Applies the limits to an OkHttp client. */
public record OkHttpInterceptor(HostLimits limits) implements RateLimitOkHttpInterceptor {
    @Override
    public Response intercept(Chain chain) throws IOException {
        Request request = chain.request();
        try {
            return new OkHttpTransport(chain)
                    .executeWithLimits(
                            limits,
                            new OutboundRequest(
                                    request, request.method(), request.url().uri(), request::header));
        } catch (RateLimitException rejection) {
            // In an enqueued call, OkHttp passes anything but an IOException to the thread's uncaught exception
            // handler.
            if (Thread.currentThread().getName().startsWith("OkHttp ")) {
                throw new IOException(rejection.getMessage(), rejection);
            }
            throw rejection;
        }
    }

    private static final class OkHttpTransport extends BlockingTransport<Response> {
        private final Chain chain;

        OkHttpTransport(Chain chain) {
            this.chain = chain;
        }

        @Override
        protected Response sendRequest() throws IOException {
            return chain.proceed(chain.request());
        }

        @Override
        protected CompletableFuture<?> recordResponse(OutboundExchange exchange, Response response) {
            if (response.cacheResponse() != null && response.networkResponse() == null) {
                exchange.refundAttempt();
                return Futures.COMPLETED;
            }
            // OkHttp retries a request after a 401, a 408, or a 503 with Retry-After: 0. These retries bypass this
            // interceptor, so they are charged after they have been sent.
            for (Response priorResponse = response.priorResponse();
                    priorResponse != null;
                    priorResponse = priorResponse.priorResponse()) {
                if (!priorResponse.isRedirect()) {
                    exchange.chargeAttempt();
                }
            }
            HttpHeaders headers = new HttpHeaders();
            response.headers()
                    .toMultimap()
                    .forEach((name, values) -> values.forEach(value -> headers.add(name, value)));
            return exchange.recordResponse(response.code(), headers);
        }

        // OkHttp 3 has only the overload of ResponseBody.create that later versions deprecate.
        @Override
        @SuppressWarnings({"deprecation", "InlineMeInliner"})
        protected Response releaseOnClose(Response response, Runnable releaseAction) {
            ResponseBody body = response.body();
            if (response.code() == HttpStatus.SWITCHING_PROTOCOLS.value()) {
                // OkHttp does not close the body of a WebSocket handshake.
                releaseAction.run();
                return response;
            }
            Source source = new ForwardingSource(body.source()) {
                @Override
                public long read(Buffer sink, long byteCount) throws IOException {
                    long readCount = super.read(sink, byteCount);
                    if (readCount < 0) {
                        releaseAction.run();
                    }
                    return readCount;
                }

                @Override
                public void close() throws IOException {
                    try {
                        super.close();
                    } finally {
                        releaseAction.run();
                    }
                }
            };
            return response.newBuilder()
                    .body(ResponseBody.create(body.contentType(), body.contentLength(), Okio.buffer(source)))
                    .build();
        }
    }
}
