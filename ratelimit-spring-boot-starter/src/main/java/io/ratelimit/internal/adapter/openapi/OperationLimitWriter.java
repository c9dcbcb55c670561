package io.ratelimit.internal.adapter.openapi;

import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.json.Json;
import io.swagger.v3.oas.models.Operation;
import io.swagger.v3.oas.models.headers.Header;
import io.swagger.v3.oas.models.media.Content;
import io.swagger.v3.oas.models.media.IntegerSchema;
import io.swagger.v3.oas.models.media.MediaType;
import io.swagger.v3.oas.models.media.ObjectSchema;
import io.swagger.v3.oas.models.media.Schema;
import io.swagger.v3.oas.models.media.StringSchema;
import io.swagger.v3.oas.models.responses.ApiResponse;
import io.swagger.v3.oas.models.responses.ApiResponses;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.util.StringUtils;

/**
 * Documents a limit in an OpenAPI operation by adding a description line, the {@code x-rate-limits} extension, the
 * quota headers and a 429 response.
 */
final class OperationLimitWriter {
    private static final String EXTENSION_NAME = "x-rate-limits";
    private static final Map<String, String> HEADER_DESCRIPTIONS = Map.of(
            QuotaHeaders.LIMIT, "Permits per window",
            QuotaHeaders.REMAINING, "Remaining permits",
            QuotaHeaders.RESET, "The epoch second at which the quota is full again",
            QuotaHeaders.POLICY, "The quota and its window",
            QuotaHeaders.STATE, "The remaining permits, and the seconds until the quota resets",
            HttpHeaders.RETRY_AFTER, "Seconds to wait before a retry. Absent if no retry can succeed");

    private static final Map<String, String> KEY_DESCRIPTIONS =
            Map.of("all", " shared by all clients", "ip", " for each address", "user", " for each user");

    private final WebSupport webSupport;

    OperationLimitWriter(WebSupport webSupport) {
        this.webSupport = webSupport;
    }

    /**
     * Adds the limit of {@code binding} to {@code operation}, unless the limit is not enforced, is adaptive or is already listed.
     */
    void addLimit(LimitBinding binding, @Nullable String httpMethod, Operation operation) {
        Limit limit = binding.getLimit();
        Quota quota = limit.getEffectiveQuota(httpMethod, webSupport.engine().getTicker());
        Map<String, Object> documentedLimits = new LinkedHashMap<>();
        if (operation.getExtensions() != null
                && operation.getExtensions().get(EXTENSION_NAME) instanceof Map<?, ?> existingLimits) {
            existingLimits.forEach(
                    (limitName, quotaParameters) -> documentedLimits.put(limitName.toString(), quotaParameters));
        }
        if (!quota.isEnforced() || quota.isAdaptive() || documentedLimits.containsKey(limit.getName())) {
            return;
        }
        Map<String, Long> tierLimits =
                limit.getEffectiveTierLimits(httpMethod, webSupport.engine().getTicker());
        documentedLimits.put(
                limit.getName(),
                Json.merge(quota.toView(), tierLimits.isEmpty() ? Map.of() : Map.of("tiers", tierLimits)));
        operation.addExtension(EXTENSION_NAME, documentedLimits);

        String tierDescription = tierLimits.entrySet().stream()
                .map(tier -> "; " + tier.getValue() + " on the " + tier.getKey() + " plan")
                .collect(Collectors.joining());
        String descriptionLine = "Rate limit `" + limit.getName() + "`: " + quota.limit() + " "
                + quota.window().toDisplayText()
                + KEY_DESCRIPTIONS.getOrDefault(String.join(",", limit.getKeyExpressions()), " for each client")
                + tierDescription + "."
                + (limit.getDefinition().expressions().containsKey(Attribute.LIMIT_FROM)
                        ? " A client may have a limit of its own."
                        : "")
                + (limit.getDefinition().expressions().containsKey(Attribute.ANCHOR)
                        ? " A client's periods may start on another day."
                        : "")
                + (quota.isSoft() ? " Calls beyond the limit are counted, and are not rejected." : "")
                + (binding.hasCountWhen() ? " Only some outcomes count." : "")
                + (binding.hasActualCost() ? " A call's actual cost is settled when the call completes." : "");
        operation.setDescription(
                StringUtils.hasText(operation.getDescription())
                        ? operation.getDescription() + "\n\n" + descriptionLine
                        : descriptionLine);
        addResponses(operation, binding, quota);
    }

    private void addResponses(Operation operation, LimitBinding binding, Quota quota) {
        boolean isLifetime = quota.window().isLifetime();
        List<String> headerNames = webSupport.quotaHeaders().getHeaderNames().stream()
                .filter(headerName ->
                        binding.isHeadersEnabled() && !(isLifetime && headerName.equals(QuotaHeaders.RESET)))
                .toList();
        ApiResponses responses = requireNonNullElseGet(operation.getResponses(), ApiResponses::new);
        operation.setResponses(responses);
        if (!quota.isSoft()) {
            ApiResponse rejection = responses.computeIfAbsent(
                    "429", _ -> buildRejectionResponse(binding.getLimit().getName(), quota));
            if (!isLifetime) {
                addHeader(rejection, HttpHeaders.RETRY_AFTER);
            }
        }
        responses.forEach((status, response) -> {
            // Skip other statuses: springdoc shares a controller advice's responses with operations that have no limit.
            if (status.startsWith("2") || status.equals("429")) {
                headerNames.forEach(headerName -> addHeader(response, headerName));
            }
        });
    }

    private ApiResponse buildRejectionResponse(String limitName, Quota quota) {
        Instant exampleTime = Instant.parse("2027-01-01T00:00:00Z");
        RateLimitException exampleException = new RateLimitExceededException(
                limitName,
                new Decision(
                        false,
                        quota.limit(),
                        0,
                        Duration.ofSeconds(1),
                        exampleTime.plusNanos(quota.window().nanos())),
                "1ef4b4080dcf3efcf97793abfc1aea6a",
                false,
                quota.window().isLifetime()
                        ? RateLimitExceededException.Reason.BALANCE
                        : RateLimitExceededException.Reason.LIMIT);
        CallContext exampleCall = new CallContext() {
            @Override
            public String getHeader(String name) {
                return "r-1";
            }
        };
        Object exampleBody = Json.merge(
                webSupport.errorFormat().buildBody(HttpError.of(exampleException), exampleCall, null, exampleTime));
        return new ApiResponse()
                .description("Too Many Requests")
                .content(new Content()
                        .addMediaType(
                                webSupport.errorFormat().getContentType(),
                                new MediaType().schema(inferSchema(exampleBody)).example(exampleBody)));
    }

    private static Schema<?> inferSchema(Object example) {
        if (example instanceof Map<?, ?> properties) {
            ObjectSchema objectSchema = new ObjectSchema();
            properties.forEach((name, value) -> objectSchema.addProperty(name.toString(), inferSchema(value)));
            return objectSchema;
        }
        return example instanceof Number ? new IntegerSchema().format("int64") : new StringSchema();
    }

    private static void addHeader(ApiResponse response, String headerName) {
        if (response.get$ref() == null
                && (response.getHeaders() == null || !response.getHeaders().containsKey(headerName))) {
            response.addHeaderObject(
                    headerName,
                    new Header()
                            .description(HEADER_DESCRIPTIONS.get(headerName))
                            .schema(
                                    headerName.startsWith("RateLimit")
                                            ? new StringSchema()
                                            : new IntegerSchema().format("int64")));
        }
    }
}
