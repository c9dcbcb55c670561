package io.ratelimit.internal.admin;

import static java.util.Objects.requireNonNullElse;

import com.fasterxml.jackson.annotation.JsonInclude;
import io.ratelimit.Usage;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyFactory;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.util.Assert;

/**
 * Reads, or acquires permits from, the buckets that a user's calls would use. The bucket key is always derived from the
 * user, and is never read from the request.
 */
public final class CheckOperations {
    private static final int MAX_RESOURCE_LENGTH = 2000;

    public record StatsResponse(
            Instant windowStart,
            Instant windowEnd,
            long requestsInWindow,
            long tokensRemaining,
            Instant resetTime,
            @Nullable Boolean local)
            implements Json.Value {}

    @JsonInclude
    public record CheckResponse(
            boolean allowed,
            @Nullable Long remaining,
            @Nullable Instant resetTime,
            @Nullable Long limit,

            @JsonInclude(JsonInclude.Include.NON_NULL) @Nullable
            Boolean local)
            implements Json.Value {}

    private final LimitRegistry limits;
    private final RateLimitEngine engine;
    private final PolicyService policyService;
    private final Supplier<WebSupport> webSupport;

    CheckOperations(BucketResolver resolver, Supplier<WebSupport> webSupport) {
        this.limits = resolver.limits();
        this.engine = resolver.engine();
        this.policyService = resolver.policyService();
        this.webSupport = webSupport;
    }

    /**
     * Returns the statistics of the bucket that {@code policy} applies to. If the policy is not scoped to one bucket,
     * returns the statistics of the bucket of {@code subject}.
     */
    public StatsResponse readBucketStats(Policy policy, Subject subject) {
        Limit limit = requireLimit(policy.limitName(), "id");
        BucketId bucketId = policy.scope().bucketId();
        LimitResult result = engine.getBucketInspector()
                .lookUpBucket(
                        bucketId != null
                                ? BucketQuery.of(BucketKey.of(limit, bucketId))
                                : requireBucketQuery(limit, subject, null, "id"));
        if (!result.isCounted()) {
            throw result.toException();
        }
        // Only a fixed window has a defined end. For other algorithms, the window ends at the decision time.
        Usage usage = result.toUsage();
        boolean isFixedWindow = result.getQuota().algorithm() == Algorithm.FIXED_WINDOW;
        Instant windowEnd = isFixedWindow
                ? usage.resetTime()
                : Ticker.instant(result.getDecidedAt()).truncatedTo(ChronoUnit.MILLIS);
        long usedPermits = result.getKey().getLimit().isMetered()
                ? usage.used()
                : result.getQuota().getCapacity() - result.getRemaining();
        return new StatsResponse(
                usage.windowStart().truncatedTo(ChronoUnit.MILLIS),
                windowEnd,
                usedPermits,
                result.getRemaining(),
                computeResetTime(result),
                getLocalMarker(result));
    }

    /**
     * Checks the limits on {@code resource}, which is a limit's name or a path.
     *
     * @param shouldConsume whether to acquire a permit from each limit
     */
    public CheckResponse checkLimits(
            ConfigValue resource, Subject subject, @Nullable String tier, boolean shouldConsume) {
        List<BucketQuery> queries = buildQueries(resource, subject, tier).stream()
                .filter(query -> !query.key().getLimit().exemptsCaller(subject::toListedCaller, engine.getTicker()))
                .toList();
        if (limits.getAccessLists().isDenylisted(subject.toListedCaller(), engine.getTicker())) {
            return new CheckResponse(false, null, null, null, null);
        }
        return buildCheckResponse(
                shouldConsume
                        ? acquirePermits(queries)
                        : queries.stream()
                                .map(engine.getBucketInspector()::peekBucket)
                                .toList());
    }

    private List<LimitResult> acquirePermits(List<BucketQuery> queries) {
        List<LimitRequest> requests = List.of();
        for (BucketQuery query : queries) {
            if (PolicyFactory.isManagementLimit(query.key().getLimit().getName())) {
                throw new InvalidLimitException(
                        "resource",
                        "is the management API, whose permits only its own requests can acquire",
                        "Omit consume");
            }
            LimitRequest request = query.toRequest(engine.getQuotaResolver());
            if (request.quota().isConcurrency()) {
                throw new InvalidLimitException(
                        "resource",
                        "has a concurrency limit, whose permits only a running call can hold",
                        "Omit consume");
            }
            requests = LimitRequest.addIfAbsent(requests, request.quota().mode() == Mode.OFF ? null : request);
        }
        try (CallPermit permit = engine.admitCall(requests, CallContext.NONE)) {
            return permit.getResults();
        }
    }

    private List<BucketQuery> buildQueries(ConfigValue resource, Subject subject, @Nullable String tier) {
        if (resource.text().startsWith("/")) {
            PathContainer path = parseResourcePath(resource);
            boolean isManagementPath = webSupport.get().reservedPaths().get().isManagementPath(path);
            return webSupport.get().pathLimits().findMatchingRoutes(path, subject.getHttpMethod()).stream()
                    .map(route -> route.binding().getLimit())
                    .filter(limit -> !(isManagementPath && limits.exemptsManagementPaths(limit)))
                    .map(limit -> buildBucketQuery(limit, subject, tier))
                    .filter(Objects::nonNull)
                    .toList();
        }
        Limit limit = requireLimit(Names.validateName(resource), "resource");
        Policy definingPolicy = policyService.getRegistry().findDefiningPolicy(limit.getName());
        boolean methodMismatch = definingPolicy != null
                && definingPolicy.scope().isAllCallers()
                && subject.getHttpMethod() != null
                && !definingPolicy.actions().isEmpty()
                && !HttpMethods.expandMethods(definingPolicy.actions()).contains(subject.getHttpMethod());
        return methodMismatch ? List.of() : List.of(requireBucketQuery(limit, subject, tier, "resource"));
    }

    private static PathContainer parseResourcePath(ConfigValue resource) {
        try {
            Assert.isTrue(resource.text().length() <= MAX_RESOURCE_LENGTH, "too long");
            return PathContainer.parsePath(resource.text().replaceFirst("(?s)\\?.*", ""));
        } catch (IllegalArgumentException e) {
            throw resource.createInvalidException(
                    "which is not a path",
                    "Specify a validly encoded path of up to " + MAX_RESOURCE_LENGTH + " characters");
        }
    }

    private static CheckResponse buildCheckResponse(List<LimitResult> results) {
        LimitResult rejection = LimitResult.findRejection(results);
        if (rejection != null && !rejection.isCounted()) {
            throw rejection.toException();
        }
        return Optional.ofNullable(rejection)
                .or(() -> results.stream()
                        .filter(result -> result.request().isEnforced())
                        .min(Comparator.comparingLong(LimitResult::getRemaining)))
                .map(reportedResult -> new CheckResponse(
                        rejection == null,
                        reportedResult.getRemaining(),
                        computeResetTime(reportedResult),
                        reportedResult.getQuota().limit(),
                        getLocalMarker(reportedResult)))
                .orElse(new CheckResponse(true, null, null, null, null));
    }

    /**
     * Returns true if the store failed, so that {@code result} reflects only this instance. Otherwise returns null,
     * which omits the field from the JSON response.
     */
    private static @Nullable Boolean getLocalMarker(LimitResult result) {
        return result.failure() == null ? null : true;
    }

    private static Instant computeResetTime(LimitResult result) {
        return HttpError.roundUpToSecond(Ticker.instant(result.getFullRefillTime()));
    }

    private Limit requireLimit(String limitName, String fieldName) {
        Limit limit = limits.findLimit(limitName);
        if (limit == null) {
            throw new ManagementException(
                    ManagementException.Reason.NOT_FOUND, fieldName, "There is no limit named '" + limitName + "'.");
        }
        return limit;
    }

    private static BucketQuery requireBucketQuery(
            Limit limit, Subject subject, @Nullable String tier, String fieldName) {
        BucketQuery query = buildBucketQuery(limit, subject, tier);
        if (query == null) {
            throw new InvalidLimitException(
                    fieldName,
                    "refers to the limit '" + limit.getName() + "', whose key cannot be derived from a user",
                    "Look the bucket up in the actuator");
        }
        return query;
    }

    /**
     * Builds the query for the bucket of {@code subject}. Returns null if the key cannot be derived from the subject,
     * because it depends on a request or on method arguments. A limit with no bindings is keyed by caller.
     */
    private static @Nullable BucketQuery buildBucketQuery(Limit limit, Subject subject, @Nullable String tier) {
        String key;
        switch (requireNonNullElse(limit.getKeyKind(), KeyKind.CALLER)) {
            case USER -> key = subject.user();
            case CALLER -> key = subject.isRequester() ? subject.getCaller() : CallContext.USER_PREFIX + subject.user();
            case IP -> key = subject.getIp();
            case GLOBAL -> key = limit.getBindings().getFirst().constantKey();
            default -> {
                return null;
            }
        }
        return key == null && !subject.isRequester()
                ? null
                : new BucketQuery(BucketKey.of(limit, key, subject), key, 1, subject, () -> subject, tier);
    }
}
