package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.http.ActuatorBody;
import io.ratelimit.internal.caller.CallContext;
import java.util.HashMap;
import java.util.Map;
import org.springframework.core.Ordered;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpMethod;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.HandlerAdapter;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * Passes the request's {@link CallContext} to actuator write operations, for the audit log, and to the console, for the
 * CSRF token. WebFlux runs an operation on another thread and passes only its arguments, so the context is added as the
 * path variable {@code rateLimitCall}. Other endpoints ignore that variable.
 */
public final class ActuatorHandlerAdapter implements HandlerAdapter, Ordered {
    @Override
    public int getOrder() {
        return 0;
    }

    @Override
    public boolean supports(Object handler) {
        return handler instanceof HandlerMethod handlerMethod
                && handlerMethod.getBeanType().getName().endsWith("OperationHandler")
                && handlerMethod.getBeanType().getName().startsWith("org.springframework.boot.");
    }

    @Override
    public Mono<HandlerResult> handle(ServerWebExchange exchange, Object handler) {
        return Mono.deferContextual(context -> {
            HttpMethod httpMethod = exchange.getRequest().getMethod();
            if (context.hasKey(CallContext.class)
                    && (httpMethod.equals(HttpMethod.POST)
                            || httpMethod.equals(HttpMethod.DELETE)
                            || handler.toString().contains("ratelimitsConsole"))) {
                Map<String, Object> pathVariables = new HashMap<>(exchange.getAttributeOrDefault(
                        HandlerMapping.URI_TEMPLATE_VARIABLES_ATTRIBUTE, Map.<String, Object>of()));
                pathVariables.put("rateLimitCall", context.get(CallContext.class));
                exchange.getAttributes().put(HandlerMapping.URI_TEMPLATE_VARIABLES_ATTRIBUTE, pathVariables);
            }
            return requireNonNull(exchange.getApplicationContext())
                    .getBean("requestMappingHandlerAdapter", HandlerAdapter.class)
                    .handle(ActuatorBody.isRateLimitOperation(handler) ? withBoundedBody(exchange) : exchange, handler);
        });
    }

    private static ServerWebExchange withBoundedBody(ServerWebExchange exchange) {
        return exchange.mutate()
                .request(new ServerHttpRequestDecorator(exchange.getRequest()) {
                    @Override
                    public Flux<DataBuffer> getBody() {
                        return DataBufferUtils.join(
                                        DataBufferUtils.takeUntilByteCount(super.getBody(), ActuatorBody.MAX_BYTES + 1))
                                .map(DataBuffers::readBytesAndRelease)
                                .map(ActuatorBody::replaceIfOversized)
                                .map(exchange.getResponse().bufferFactory()::wrap)
                                .flux();
                    }
                })
                .build();
    }
}
