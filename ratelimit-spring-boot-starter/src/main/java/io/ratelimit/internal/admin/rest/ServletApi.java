package io.ratelimit.internal.admin.rest;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.adapter.http.servlet.ServletCall;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.ManagementException;
import org.springframework.http.MediaType;
import org.springframework.web.servlet.function.HandlerFunction;
import org.springframework.web.servlet.function.RequestPredicates;
import org.springframework.web.servlet.function.RouterFunction;
import org.springframework.web.servlet.function.RouterFunctions;
import org.springframework.web.servlet.function.ServerResponse;

/** Serves the management API on Spring MVC. */
public final class ServletApi {
    private ServletApi() {}

    public static RouterFunction<ServerResponse> createRouterFunction(ManagementApi api) {
        RouterFunctions.Builder routerBuilder = RouterFunctions.route();
        api.createRoutes()
                .forEach(route -> routerBuilder.route(
                        RequestPredicates.method(route.method())
                                .and(RequestPredicates.path(ManagementApi.BASE_PATH + route.path())),
                        createHandler(api, route)));
        return routerBuilder.build();
    }

    private static HandlerFunction<ServerResponse> createHandler(ManagementApi api, ApiRoute route) {
        return request -> ServerResponse.status(route.successStatus()).build((servletRequest, servletResponse) -> {
            ServletCall call = ServletCall.of(api.webSupport, servletRequest, servletResponse);
            try {
                Object responseBody = route.operation()
                        .apply(new ApiRequest(
                                call,
                                api.roles,
                                request.pathVariables(),
                                () -> servletRequest.getInputStream().readNBytes(ApiRequest.MAX_BODY_BYTES + 1)));
                call.sendBody(
                        MediaType.APPLICATION_JSON_VALUE,
                        Json.write(responseBody).getBytes(UTF_8),
                        servletResponse);
            } catch (RuntimeException e) {
                call.sendError(ManagementException.toHttpError(e), servletResponse);
            }
            return null;
        });
    }
}
