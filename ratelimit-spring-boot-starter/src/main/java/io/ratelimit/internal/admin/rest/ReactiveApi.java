package io.ratelimit.internal.admin.rest;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.http.reactive.DataBuffers;
import io.ratelimit.internal.adapter.http.reactive.ReactiveCall;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.ManagementException;
import java.util.Map;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.MediaType;
import org.springframework.web.reactive.function.server.RequestPredicates;
import org.springframework.web.reactive.function.server.RouterFunction;
import org.springframework.web.reactive.function.server.RouterFunctions;
import org.springframework.web.reactive.function.server.ServerResponse;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Serves the management API on WebFlux. The operations block, so they do not run on the event loop. */
public final class ReactiveApi {
    private ReactiveApi() {}

    public static RouterFunction<ServerResponse> createRouterFunction(ManagementApi api) {
        RouterFunctions.Builder routerBuilder = RouterFunctions.route();
        api.createRoutes()
                .forEach(route -> routerBuilder.route(
                        RequestPredicates.method(route.method())
                                .and(RequestPredicates.path(ManagementApi.BASE_PATH + route.path())),
                        request -> ServerResponse.status(route.successStatus())
                                .build((exchange, context) ->
                                        handleRequest(api, route, exchange, request.pathVariables()))));
        return routerBuilder.build();
    }

    private static Mono<Void> handleRequest(
            ManagementApi api, ApiRoute route, ServerWebExchange exchange, Map<String, String> pathVariables) {
        ReactiveCall call = requireNonNull(ReactiveCall.findCall(exchange));
        return readBody(exchange)
                .publishOn(Schedulers.boundedElastic())
                .map(body ->
                        Json.write(route.operation().apply(new ApiRequest(call, api.roles, pathVariables, () -> body))))
                .map(json -> call.sendBody(MediaType.APPLICATION_JSON_VALUE, json.getBytes(UTF_8)))
                .onErrorResume(RuntimeException.class, failure -> {
                    HttpError error = ManagementException.toHttpError(failure);
                    exchange.getResponse().setStatusCode(error.status());
                    call.writeErrorHeaders(error);
                    return Mono.just(call.sendError(error));
                })
                .flatMap(writeResponse -> writeResponse);
    }

    /** Reads at most {@code MAX_BODY_BYTES + 1} bytes of the body, so that an oversized body can be detected. */
    private static Mono<byte[]> readBody(ServerWebExchange exchange) {
        return DataBufferUtils.join(DataBufferUtils.takeUntilByteCount(
                        exchange.getRequest().getBody(), ApiRequest.MAX_BODY_BYTES + 1))
                .map(DataBuffers::readBytesAndRelease)
                .defaultIfEmpty(new byte[0]);
    }
}
