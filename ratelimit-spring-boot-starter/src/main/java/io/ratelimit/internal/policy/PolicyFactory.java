package io.ratelimit.internal.policy;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitDefinition;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyDefinition;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.util.DigestUtils;

/**
 * Converts an operator's input into a validated {@link Policy}. Invalid input causes an {@link InvalidLimitException}
 * that names the invalid field.
 */
public record PolicyFactory(
        LimitRegistry limits,
        PolicyRegistry registry,
        @Nullable PathLimits pathLimits,
        Ticker ticker) {
    /** The prefix of the names of the limits that protect the management API. */
    public static final String MANAGEMENT_LIMIT_PREFIX = "management-api-";

    private static final long MAX_WINDOW_SECONDS = ConfigValue.MAX_DURATION.toSeconds();
    private static final int MAX_SLUG_LENGTH = 60;

    public static boolean isManagementLimit(String limitName) {
        return Names.canonicalizeName(limitName).startsWith(Names.canonicalizeName(MANAGEMENT_LIMIT_PREFIX));
    }

    /** Creates an override from actuator input, which may set any quota fields of the existing {@code limit}. */
    public Policy createOverride(Limit limit, PolicyScope scope, PolicyInput input) {
        QuotaOverride.QuotaPatch quotaPatch =
                input.toQuotaPatch(ConfigValue.parseOptional(input.window(), "window", Window::parse));
        if (quotaPatch.equals(new QuotaOverride.QuotaPatch(null, null, null, null))) {
            throw new InvalidLimitException("body", "sets no quota field", "Set limit, window, burst or mode");
        }
        return validatePolicy(
                createDraft(limit.getName(), scope, quotaPatch, List.of(), null, input), limit.getDefinition());
    }

    /** Creates a policy that adds {@code entry} to the list {@code listName}, for the duration {@code ttl} or permanently. */
    public Policy createListEntry(String listName, AccessEntry entry, @Nullable String ttl, @Nullable String reason) {
        PolicyInput input = PolicyInput.ofOverride(null, null, null, null, null, ttl);
        return createDraft(
                        listName,
                        PolicyScope.ofListEntry(listName, entry, limits),
                        input.toQuotaPatch(null),
                        List.of(),
                        null,
                        input)
                .withMetadata(Policy.Metadata.createDraft(reason));
    }

    /**
     * Creates a policy from management API input. {@code resource} is the name of an existing limit, the name of a new
     * limit, or a path pattern.
     */
    public Policy createPolicy(ConfigValue resource, PolicyInput input) {
        ConfigValue.ofRequired(input.limit(), "limit");

        List<String> actions = input.parseHttpMethods();
        boolean isPath = resource.text().startsWith("/");
        String limitName = isPath ? derivePathLimitName(resource, actions) : Names.validateName(resource);
        Limit limit = limits.findLimit(limitName);
        QuotaOverride.QuotaPatch quotaPatch = input.toQuotaPatch(resolveWindow(input, limit));
        if (limit != null && !limits.isRuntimeLimit(limit)) {
            if (input.algorithm() != null || input.keyType() != null) {
                throw new InvalidLimitException(
                        input.algorithm() != null ? "algorithm" : "keyType",
                        "cannot be changed for the declared limit '" + limit.getName() + "'",
                        "Omit the field");
            }
            PolicyScope scope = resolveScope(limit.getName(), limit.getKeyKind(), input);
            return validatePolicy(
                    createDraft(limit.getName(), scope, quotaPatch, actions, null, input), limit.getDefinition());
        }
        if (Names.canonicalizeName(limitName).equals(LimitRegistry.GLOBAL)) {
            return createDefiningPolicy(LimitRegistry.GLOBAL, "/**", quotaPatch, actions, input);
        }
        Policy definingPolicy = isPath ? null : registry.findDefiningPolicy(limitName);
        String path = definingPolicy == null
                ? null
                : requireNonNull(definingPolicy.definition()).path();
        if (definingPolicy != null && path != null) {
            // The resource is the generated name of a path limit, as a 429 response reports it. That name implies the
            // limit's path pattern and actions.
            if (!actions.isEmpty() && !actions.equals(definingPolicy.actions())) {
                throw new InvalidLimitException(
                        "actions",
                        "differs from the actions of '" + limitName + "'",
                        "Omit the field, or set resource to the path pattern");
            }
            return createDefiningPolicy(definingPolicy.limitName(), path, quotaPatch, definingPolicy.actions(), input);
        }
        return createDefiningPolicy(
                limit == null ? limitName : limit.getName(),
                isPath ? resource.text() : null,
                quotaPatch,
                actions,
                input);
    }

    /**
     * Returns the window for {@code windowSeconds}, or null to leave the window unchanged. Null is returned for the
     * windows that seconds cannot express: a calendar window, and the absent window of a concurrency limit.
     */
    private static @Nullable Window resolveWindow(PolicyInput input, @Nullable Limit limit) {
        Algorithm algorithm =
                ConfigValue.parseOptional(input.algorithm(), "algorithm", value -> value.parseEnum(Algorithm.class));
        if (algorithm == Algorithm.ADAPTIVE
                && (limit == null || !limit.getDefinition().quota().isAdaptive())) {
            throw new InvalidLimitException(
                    "algorithm",
                    "is 'adaptive', which a run-time limit cannot use",
                    "Declare the limit under ratelimit.limits");
        }
        Window declaredWindow = limit == null || algorithm != null
                ? null
                : limit.getDefinition().quota().window();
        if (input.windowSeconds() == null
                && (Quota.isConcurrency(algorithm)
                        || (declaredWindow != null && declaredWindow.kind() != Window.Kind.DURATION))) {
            return null;
        }
        long windowSeconds =
                ConfigValue.ofRequired(input.windowSeconds(), "windowSeconds").parseLong(1, MAX_WINDOW_SECONDS);
        // The API reports a calendar window as toSeconds(). That value leaves the window unchanged, so that a client
        // can send a policy back as it was read.
        return declaredWindow != null && declaredWindow.isCalendar() && windowSeconds == declaredWindow.toSeconds()
                ? null
                : Window.of(Duration.ofSeconds(windowSeconds));
    }

    private Policy createDefiningPolicy(
            String limitName,
            @Nullable String path,
            QuotaOverride.QuotaPatch quotaPatch,
            List<String> actions,
            PolicyInput input) {
        Policy definingPolicy = registry.findDefiningPolicy(limitName);
        boolean forAllCallers = input.userId() == null && input.bucketId() == null && input.tier() == null;
        PolicyDefinition baseDefinition = definingPolicy == null || forAllCallers
                ? PolicyDefinition.ofPath(path)
                : requireNonNull(definingPolicy.definition());
        PolicyDefinition definition = baseDefinition.withInput(input);
        PolicyScope scope = resolveScope(limitName, definition.getKeyKind(), input);
        if (definingPolicy != null
                && !forAllCallers
                && !definingPolicy.scope().equals(scope)
                && !definition.equals(baseDefinition)) {
            throw new InvalidLimitException(
                    definition.algorithm() == baseDefinition.algorithm() ? "keyType" : "algorithm",
                    "differs from the value in policy " + definingPolicy.getId() + " on the same resource",
                    "Omit the field");
        }
        if (forAllCallers
                && !definition.keyType().equals(PolicyDefinition.CALLER)
                && registry.streamPoliciesForLimit(limitName)
                        .anyMatch(existingPolicy -> existingPolicy.scope().userId() != null)) {
            throw new InvalidLimitException(
                    "keyType",
                    "would make the per-user policies of this resource ineffective",
                    "Use caller, or delete the per-user policies first");
        }
        Policy policy = createDraft(limitName, scope, quotaPatch, actions, definition, input);
        return validatePolicy(policy, limits.validateDeclaration(policy.toDeclaration()));
    }

    private Policy createDraft(
            String limitName,
            PolicyScope scope,
            QuotaOverride.QuotaPatch quotaPatch,
            List<String> actions,
            @Nullable PolicyDefinition definition,
            PolicyInput input) {
        return new Policy(
                limitName,
                scope,
                quotaPatch,
                actions,
                definition,
                resolveExpiry(input),
                input.isForAllTiers(),
                Policy.Metadata.DRAFT);
    }

    /**
     * Derives a limit name from the path pattern and {@code actions}. Policies with the same pattern and the same
     * actions therefore belong to the same limit.
     */
    private String derivePathLimitName(ConfigValue resource, List<String> actions) {
        if (resource.text().length() > Names.MAX_LENGTH || !resource.text().matches("[^\\p{Cc}\\p{Cs}:]*")) {
            throw resource.createInvalidException(
                    "which is too long, or has a regular expression or a control character",
                    "Use a pattern such as /orders/{id}/**, of up to " + Names.MAX_LENGTH + " characters");
        }
        requireNonNull(pathLimits).parsePattern(resource);
        String slug = Names.toKebabCase("path " + resource.text());
        String hash = DigestUtils.md5DigestAsHex((resource.text() + actions).getBytes(UTF_8));
        return slug.substring(0, Math.min(MAX_SLUG_LENGTH, slug.length())) + "-" + hash.substring(0, 12);
    }

    private PolicyScope resolveScope(String limitName, @Nullable KeyKind keyKind, PolicyInput input) {
        String userId = PolicyInput.validatePlainText(input.userId(), "userId");
        List<PolicyScope> requestedScopes = Stream.of(
                        userId == null ? null : createUserScope(limitName, keyKind, userId),
                        ConfigValue.parseOptional(
                                input.bucketId(), "bucketId", id -> PolicyScope.of(BucketId.parse(id))),
                        ConfigValue.parseOptional(input.tier(), "tier", tier -> createTierScope(limitName, tier)))
                .filter(Objects::nonNull)
                .toList();
        if (requestedScopes.size() > 1) {
            throw new InvalidLimitException(
                    userId == null ? "bucketId" : "userId",
                    "is combined with another scope field",
                    "Set only one of userId, bucketId and tier");
        }
        return requestedScopes.isEmpty() ? PolicyScope.ALL_CALLERS : requireNonNull(requestedScopes.getFirst());
    }

    private PolicyScope createUserScope(String limitName, @Nullable KeyKind keyKind, String userId) {
        if (keyKind != KeyKind.USER && keyKind != KeyKind.CALLER) {
            throw new InvalidLimitException(
                    "userId",
                    "is not supported for '" + limitName + "', which is not keyed by user or caller",
                    "Omit the field, or use bucketId");
        }
        String key = keyKind == KeyKind.USER ? userId : CallContext.USER_PREFIX + userId;
        return new PolicyScope(userId, key, limits.computeBucketId(limitName, key), null);
    }

    private PolicyScope createTierScope(String limitName, ConfigValue tier) {
        Limit limit = limits.findLimit(limitName);
        if (limit == null) {
            throw tier.createInvalidException("but a new limit has no tiers", "Omit the field");
        }
        return PolicyScope.ofTier(limit, tier);
    }

    private @Nullable Instant resolveExpiry(PolicyInput input) {
        Instant now = Ticker.instant(ticker.now());
        Duration ttl = ConfigValue.parseOptional(input.ttl(), "ttl", ConfigValue::parseWindow);
        Instant expiresAt = ttl != null
                ? now.plus(ttl).truncatedTo(ChronoUnit.MILLIS)
                : ConfigValue.parseOptional(input.expiresAt(), "expiresAt", ConfigValue::parseInstant);
        if (expiresAt != null && !expiresAt.isAfter(now)) {
            throw new InvalidLimitException("expiresAt", "is not in the future", "Set a future time, or use ttl");
        }
        return expiresAt;
    }

    private Policy validatePolicy(Policy policy, LimitDefinition definition) {
        if (isManagementLimit(policy.limitName())) {
            throw new ConfigValue(policy.limitName(), "resource")
                    .createInvalidException(
                            "but no run-time change applies to the management API", "Set its limits in configuration");
        }
        if (policy.allTiers() != null
                && (!policy.scope().isAllCallers() || !policy.quotaPatch().changesCapacity())) {
            throw new InvalidLimitException(
                    "allTiers", "is valid only in a policy that sets limit or burst for all callers", "Omit the field");
        }
        if (policy.quotaPatch().burst() != null && definition.quota().algorithm() != Algorithm.TOKEN_BUCKET) {
            throw new InvalidLimitException(
                    "burst", "is supported only by the token-bucket algorithm", "Omit the field");
        }
        if (policy.quotaPatch().mode() == Mode.SOFT) {
            definition.validateSoftMode(new ConfigValue("soft", "mode"));
        }
        Long limit = policy.quotaPatch().limit();
        if (definition.quota().isAdaptive() && !policy.scope().isAllCallers() && limit != null && limit > 0) {
            throw new InvalidLimitException(
                    "limit",
                    "is set for one caller, but an adaptive limit has one bucket for all callers",
                    "Use 0 to block the caller");
        }
        Window window = policy.quotaPatch().window();
        if (window != null && !definition.quota().supportsWindow(window)) {
            throw new InvalidLimitException(
                    "window",
                    window.isCalendar()
                            ? "is a calendar window, which only the fixed-window algorithm supports"
                            : "is not supported for a concurrency limit",
                    "Omit the field");
        }
        // For a run-time limit, existingLimit has the current window, whereas definition already has the new window.
        Limit existingLimit = limits.findLimit(policy.limitName());
        Window declaredWindow = (existingLimit == null ? definition : existingLimit.getDefinition())
                .quota()
                .window();
        if (window != null && declaredWindow.isLongTerm() && !window.equals(declaredWindow)) {
            throw new InvalidLimitException(
                    "window",
                    "differs from the declared window, so every caller's usage would be discarded",
                    "Omit the field, or change the window in configuration");
        }
        Quota quota = policy.toQuotaOverride(false).applyToQuota(policy.limitName(), definition.quota());
        quota.validateRate(new ConfigValue(Long.toString(quota.limit()), "limit"));
        return policy;
    }
}
