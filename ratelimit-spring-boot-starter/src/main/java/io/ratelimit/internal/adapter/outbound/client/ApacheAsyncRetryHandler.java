package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.platform.thread.Futures;
import java.io.IOException;
import java.util.concurrent.CompletionException;
import org.apache.hc.client5.http.async.AsyncExecCallback;
import org.apache.hc.client5.http.async.AsyncExecChain;
import org.apache.hc.client5.http.async.AsyncExecChainHandler;
import org.apache.hc.client5.http.impl.ChainElement;
import org.apache.hc.client5.http.impl.async.HttpAsyncClientBuilder;
import org.apache.hc.core5.http.EntityDetails;
import org.apache.hc.core5.http.HttpException;
import org.apache.hc.core5.http.HttpRequest;
import org.apache.hc.core5.http.HttpResponse;
import org.apache.hc.core5.http.nio.AsyncDataConsumer;
import org.apache.hc.core5.http.nio.AsyncEntityProducer;
import org.jspecify.annotations.Nullable;

/**
 * Applies the limits to each attempt of Apache's asynchronous client, including its automatic retries, when a
 * {@code WebClient} uses that client. {@link ApacheRetryHandler} handles the classic client.
 */
public final class ApacheAsyncRetryHandler implements AsyncExecChainHandler {
    private ApacheAsyncRetryHandler() {}

    public static void installHandler(HttpAsyncClientBuilder builder) {
        builder.addExecInterceptorBefore(
                ChainElement.PROTOCOL.name(), ApacheRetryHandler.HANDLER_NAME, new ApacheAsyncRetryHandler());
    }

    @Override
    public void execute(
            HttpRequest request,
            @Nullable AsyncEntityProducer body,
            AsyncExecChain.Scope scope,
            AsyncExecChain chain,
            AsyncExecCallback callback)
            throws HttpException, IOException {
        // Spring copies the attributes of a WebClient request to Apache's context.
        if (!(scope.clientContext.getAttribute(ReactiveInterceptor.EXCHANGE_ATTRIBUTE)
                instanceof OutboundExchange exchange)) {
            chain.proceed(request, body, scope, callback);
            return;
        }
        AsyncExecCallback recordingCallback = new RecordingCallback(exchange, callback);
        exchange.beginAttemptAsync().whenComplete((_, rejection) -> {
            try {
                if (rejection != null) {
                    callback.failed(
                            Futures.unwrapCause(rejection) instanceof Exception cause
                                    ? cause
                                    : new CompletionException(rejection));
                } else {
                    chain.proceed(request, body, scope, recordingCallback);
                }
            } catch (HttpException | IOException | RuntimeException e) {
                recordingCallback.failed(e);
            }
        });
    }

    private record RecordingCallback(OutboundExchange exchange, AsyncExecCallback delegate)
            implements AsyncExecCallback {
        @Override
        public @Nullable AsyncDataConsumer handleResponse(HttpResponse response, @Nullable EntityDetails entity)
                throws HttpException, IOException {
            ApacheRetryHandler.recordResponse(exchange, response);
            return delegate.handleResponse(response, entity);
        }

        @Override
        public void handleInformationResponse(HttpResponse response) throws HttpException, IOException {
            delegate.handleInformationResponse(response);
        }

        @Override
        public void completed() {
            delegate.completed();
        }

        @Override
        public void failed(Exception cause) {
            exchange.recordFailure(cause);
            delegate.failed(cause);
        }
    }
}
