package io.ratelimit.internal.adapter.http.reactive;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import org.springframework.core.Ordered;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.reactive.function.server.support.HandlerFunctionAdapter;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/**
 * Invokes a functional endpoint with the request's {@link CallContext} bound to the current thread.
 * {@link HandlerScheduler} does the same for annotated controllers.
 */
public final class FunctionHandlerAdapter extends HandlerFunctionAdapter implements Ordered {
    @Override
    public int getOrder() {
        return 0;
    }

    @Override
    public Mono<HandlerResult> handle(ServerWebExchange exchange, Object handler) {
        return Mono.deferContextual(context -> context.hasKey(CallContext.class)
                ? CurrentCall.runWithCall(context.get(CallContext.class), () -> super.handle(exchange, handler))
                : super.handle(exchange, handler));
    }
}
