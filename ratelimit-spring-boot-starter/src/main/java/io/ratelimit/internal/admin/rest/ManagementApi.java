package io.ratelimit.internal.admin.rest;

import static org.springframework.http.HttpMethod.DELETE;
import static org.springframework.http.HttpMethod.GET;
import static org.springframework.http.HttpMethod.POST;
import static org.springframework.http.HttpMethod.PUT;
import static org.springframework.http.HttpStatus.CREATED;
import static org.springframework.http.HttpStatus.OK;

import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.admin.AdminService;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.policy.PolicyFactory;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;

/**
 * Defines the routes of the management API. The API reads and writes bodies itself, so the application's message
 * converters and controller advice cannot change the format.
 */
public final class ManagementApi {
    public static final String BASE_PATH = "/api/v1/rate-limits";

    static final PathPattern PATH_PATTERN = PathPatternParser.defaultInstance.parse(BASE_PATH + "/**");

    final WebSupport webSupport;
    final Roles roles;
    private final PolicyHandler policyHandler;
    private final BucketHandler bucketHandler;

    public ManagementApi(AdminService admin, WebSupport webSupport, Roles roles) {
        this.webSupport = webSupport;
        this.roles = roles;
        this.policyHandler = new PolicyHandler(admin.policies());
        this.bucketHandler = new BucketHandler(admin.checks());
    }

    /** Returns the API's built-in limits, which are keyed by caller. Configuration can override them by name. */
    public static List<Declaration> createLimitDeclarations() {
        return List.of(
                createLimitDeclaration("policies", 100, "/**", "/global", "/check"),
                createLimitDeclaration("global", 50, "/global"),
                createLimitDeclaration("check", 1000, "/check"));
    }

    private static Declaration createLimitDeclaration(
            String name, int requestsPerMinute, String path, String... excludedPaths) {
        Function<String, ConfigValue> toConfigValue = text -> new ConfigValue(text, "the management API");
        return new Declaration(
                PolicyFactory.MANAGEMENT_LIMIT_PREFIX + name,
                "the management API",
                Map.of(
                        Attribute.LIMIT,
                        toConfigValue.apply(String.valueOf(requestsPerMinute)),
                        Attribute.WINDOW,
                        toConfigValue.apply("1m"),
                        Attribute.KEY,
                        toConfigValue.apply("caller")),
                Map.of(),
                new Declaration.Route(
                        List.of(toConfigValue.apply(BASE_PATH + path)),
                        Stream.of(excludedPaths)
                                .map(BASE_PATH::concat)
                                .map(toConfigValue)
                                .toList(),
                        List.of()));
    }

    /** Returns the routes in matching order. The first route that matches a request handles it. */
    List<ApiRoute> createRoutes() {
        return List.of(
                new ApiRoute(GET, "", OK, policyHandler::listPolicies),
                new ApiRoute(POST, "", CREATED, policyHandler::createPolicy),
                new ApiRoute(GET, "/global", OK, policyHandler::getGlobalLimit),
                new ApiRoute(PUT, "/global", OK, policyHandler::putGlobalLimit),
                new ApiRoute(DELETE, "/global", OK, policyHandler::deleteGlobalLimit),
                new ApiRoute(POST, "/check", OK, bucketHandler::checkLimits),
                new ApiRoute(GET, "/history", OK, policyHandler::listHistory),
                new ApiRoute(POST, "/history/{id}/undo", OK, policyHandler::undoChange),
                new ApiRoute(GET, "/{id}", OK, policyHandler::getPolicy),
                new ApiRoute(PUT, "/{id}", OK, policyHandler::replacePolicy),
                new ApiRoute(DELETE, "/{id}", OK, policyHandler::deletePolicy),
                new ApiRoute(
                        GET,
                        "/{id}/stats",
                        OK,
                        request ->
                                bucketHandler.getBucketStats(request, policyHandler.requireReadablePolicy(request))));
    }
}
