package io.ratelimit.internal.admin.console;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.internal.admin.actuator.RateLimitsEndpoint;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.platform.json.Json;
import java.security.Principal;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;
import org.springframework.beans.BeanWrapper;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.boot.actuate.endpoint.Access;
import org.springframework.boot.actuate.endpoint.EndpointId;
import org.springframework.boot.actuate.endpoint.OperationType;
import org.springframework.boot.actuate.endpoint.annotation.ReadOperation;
import org.springframework.boot.actuate.endpoint.annotation.Selector;
import org.springframework.boot.actuate.endpoint.web.ExposableWebEndpoint;
import org.springframework.boot.actuate.endpoint.web.WebEndpointResponse;
import org.springframework.boot.actuate.endpoint.web.WebEndpointsSupplier;
import org.springframework.boot.actuate.endpoint.web.annotation.WebEndpoint;
import org.springframework.core.io.ByteArrayResource;
import org.springframework.core.io.Resource;
import org.springframework.lang.Nullable;
import org.springframework.util.MimeType;
import org.springframework.util.function.SingletonSupplier;
import reactor.core.publisher.Mono;

/**
 * Serves the console page at {@code /actuator/ratelimits-console}. The page performs all reads and writes through
 * {@link RateLimitsEndpoint}.
 */
@SuppressWarnings("deprecation") // Spring Boot 3 needs Spring's own @Nullable for an optional parameter.
@WebEndpoint(id = ConsoleEndpoint.ID, defaultAccess = Access.READ_ONLY)
public final class ConsoleEndpoint {
    /**
     * The endpoint id. Spring Boot logs a warning for an id that contains a hyphen, and treats this id as equal to
     * {@code ratelimits-console}.
     */
    public static final String ID = "ratelimitsConsole";

    public static final String PATH = "ratelimits-console";

    private static final List<String> CSRF_ATTRIBUTES =
            List.of("_csrf", "org.springframework.security.web.server.csrf.CsrfToken");

    /**
     * The session data that the page loads before it sends any other request.
     *
     * @param actuator the path of the {@code ratelimits} endpoint, relative to the same base path as the console, or
     *     null if that endpoint is not exposed
     */
    private record SessionView(
            String console,
            @Nullable String actuator,
            boolean writable,
            @Nullable String user,
            @Nullable String csrfHeader,
            @Nullable String csrfToken)
            implements Json.Value {}

    private final Supplier<byte[]> pageSupplier = SingletonSupplier.of(ConsolePage::buildPage);
    private final Supplier<WebEndpointsSupplier> endpointsSupplier;
    private final Supplier<CallContext> currentCall;

    public ConsoleEndpoint(Supplier<WebEndpointsSupplier> endpointsSupplier, Supplier<CallContext> currentCall) {
        this.endpointsSupplier = endpointsSupplier;
        this.currentCall = currentCall;
    }

    @ReadOperation(produces = "text/html")
    public WebEndpointResponse<Resource> getPage() {
        return new WebEndpointResponse<>(
                new ByteArrayResource(pageSupplier.get()), new MimeType("text", "html", UTF_8));
    }

    /** Returns the session data, or null (a 404 response) unless {@code subresource} is {@code session}. */
    @ReadOperation
    public @Nullable Map<String, Object> getSession(
            @Selector String subresource, @Nullable Principal principal, @Nullable CallContext rateLimitCall) {
        if (!subresource.equals("session")) {
            return null;
        }
        CallContext call = requireNonNullElseGet(rateLimitCall, currentCall);
        call.disableCaching();
        Optional<BeanWrapper> csrfToken = CSRF_ATTRIBUTES.stream()
                .map(call::getAttribute)
                .filter(Objects::nonNull)
                .findFirst()
                .map(token -> token.getClass().getName().startsWith("reactor.") ? ((Mono<?>) token).block() : token)
                .map(BeanWrapperImpl::new);
        Optional<ExposableWebEndpoint> actuatorEndpoint = findEndpoint("ratelimits");
        return Json.merge(new SessionView(
                findEndpoint(ID).map(ExposableWebEndpoint::getRootPath).orElse(PATH),
                actuatorEndpoint.map(ExposableWebEndpoint::getRootPath).orElse(null),
                actuatorEndpoint.stream()
                        .flatMap(endpoint -> endpoint.getOperations().stream())
                        .anyMatch(operation -> operation.getType() == OperationType.WRITE),
                principal == null ? null : principal.getName(),
                csrfToken
                        .map(token -> (String) token.getPropertyValue("headerName"))
                        .orElse(null),
                csrfToken.map(token -> (String) token.getPropertyValue("token")).orElse(null)));
    }

    private Optional<ExposableWebEndpoint> findEndpoint(String endpointId) {
        return endpointsSupplier.get().getEndpoints().stream()
                .filter(endpoint -> endpoint.getEndpointId().equals(EndpointId.of(endpointId)))
                .findAny();
    }
}
