package io.ratelimit.internal.policy.model;

import static java.util.Objects.requireNonNull;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * An override of a limit, the definition of a limit that is created at run time, or an entry of the allowlist or the
 * denylist. For an entry, {@code limitName} is the name of the list, and the user of {@code scope} is the entry's text.
 *
 * @param actions the HTTP methods to which the policy applies, or an empty list for all methods
 * @param expiresAt the expiry time, or null for a permanent policy
 * @param allTiers whether the policy's quota also applies to the tiers, or null if the operator did not specify it
 */
public record Policy(
        String limitName,
        PolicyScope scope,
        QuotaOverride.QuotaPatch quotaPatch,
        List<String> actions,
        @Nullable PolicyDefinition definition,
        @Nullable Instant expiresAt,
        @Nullable Boolean allTiers,
        Metadata metadata) {
    /**
     * The fields that are assigned when a policy is stored.
     *
     * @param secretId for a bucket override, the id of the key secret from which the bucket id was computed, or null if
     *     it is unknown
     * @param parentId for a tier override that was created with an override for all callers, the id of that override
     * @param keyPrefix the key prefix of the owning application in a shared repository, or null if the policy applies
     *     to all applications
     * @param reason for an entry of a list, the reason that the operator gave
     */
    public record Metadata(
            String id,
            Instant createdAt,
            Instant updatedAt,
            String updatedBy,
            @Nullable String secretId,
            @Nullable String parentId,
            @Nullable String keyPrefix,
            @Nullable String reason) {
        public static final Metadata DRAFT = createDraft(null);

        public static Metadata createDraft(@Nullable String reason) {
            return new Metadata("", Instant.EPOCH, Instant.EPOCH, "", null, null, null, reason);
        }
    }

    /** The precedence of a policy. A scope has at most one policy in each layer, and later layers take precedence. */
    public enum Layer {
        DEFINITION,
        PERMANENT,
        TEMPORARY
    }

    public String getId() {
        return metadata.id();
    }

    public boolean isListEntry() {
        return AccessLists.isListName(limitName);
    }

    /** Parses the entry. {@link #isListEntry} must be true. */
    public AccessEntry parseListEntry() {
        return AccessEntry.parse(ConfigValue.ofRequired(scope.userId(), "entry"));
    }

    /** Returns the expiry time in nanoseconds since the epoch, or {@link Long#MAX_VALUE} for a permanent policy. */
    public long getExpiryNanos() {
        return expiresAt == null ? Long.MAX_VALUE : Ticker.nanos(expiresAt);
    }

    /** Returns the path pattern if the policy defines a path limit, and otherwise the limit's name. */
    public String getResource() {
        return definition != null && definition.path() != null && !limitName.equals(LimitRegistry.GLOBAL)
                ? definition.path()
                : limitName;
    }

    /** Returns whether {@code resource} is this policy's path pattern or the name of its limit. */
    public boolean matchesResource(String resource) {
        boolean requiresExactMatch = resource.startsWith("/") || isListEntry() || AccessLists.isListName(resource);
        return requiresExactMatch
                ? resource.equals(getResource())
                : Names.canonicalizeName(resource).equals(Names.canonicalizeName(limitName));
    }

    /** Returns whether this policy applies to all callers, or specifically to {@code user}. */
    public boolean appliesToUser(String user) {
        return scope.isAllCallers() || user.equals(scope.userId());
    }

    public Layer getLayer() {
        if (definition != null && scope.isAllCallers()) {
            return Layer.DEFINITION;
        }
        return expiresAt == null ? Layer.PERMANENT : Layer.TEMPORARY;
    }

    public boolean isExpired(Instant now) {
        return expiresAt != null && !now.isBefore(expiresAt);
    }

    public Policy withMetadata(Metadata newMetadata) {
        return new Policy(limitName, scope, quotaPatch, actions, definition, expiresAt, allTiers, newMetadata);
    }

    /** Returns a copy of this policy in which the quota fields that {@code update} sets replace the current values. */
    public Policy withUpdate(Policy update) {
        Boolean mergedAllTiers =
                (update.allTiers == null && update.quotaPatch.limit() == null) ? allTiers : update.allTiers;
        return new Policy(
                limitName,
                scope,
                update.quotaPatch.withDefaults(quotaPatch),
                actions,
                definition,
                expiresAt,
                mergedAllTiers,
                metadata);
    }

    /**
     * Converts this policy to an override. If {@code enforceByDefault} is true, the mode defaults to
     * {@link Mode#ENFORCE}, so the override applies even though the limit is off for all other callers.
     */
    public QuotaOverride toQuotaOverride(boolean enforceByDefault) {
        return new QuotaOverride(
                enforceByDefault
                        ? quotaPatch.withDefaults(new QuotaOverride.QuotaPatch(null, null, null, Mode.ENFORCE))
                        : quotaPatch,
                HttpMethods.expandMethods(actions),
                getExpiryNanos());
    }

    /**
     * Returns the declaration of the limit that this policy defines. Requires a non-null {@link #definition}. If the
     * policy is not for all callers, the limit is declared with {@link Mode#OFF}, so other callers are not limited.
     */
    public Declaration toDeclaration() {
        PolicyDefinition policyDefinition = requireNonNull(definition);
        String origin = "policy " + getId();
        Map<Attribute, ConfigValue> attributeValues = new EnumMap<>(Attribute.class);
        BiConsumer<Attribute, @Nullable Object> putAttribute = (attribute, value) -> {
            if (value != null) {
                attributeValues.put(
                        attribute,
                        new ConfigValue(value.toString(), getId().isEmpty() ? attribute.toCamelCase() : origin));
            }
        };
        putAttribute.accept(Attribute.LIMIT, quotaPatch.limit());
        putAttribute.accept(Attribute.WINDOW, quotaPatch.window());
        // Other users' policies override this declaration, and must not inherit one user's burst or actions.
        putAttribute.accept(Attribute.BURST, scope.isAllCallers() ? quotaPatch.burst() : null);
        putAttribute.accept(Attribute.MODE, scope.isAllCallers() ? quotaPatch.mode() : Mode.OFF);
        putAttribute.accept(Attribute.ALGORITHM, policyDefinition.algorithm());
        putAttribute.accept(Attribute.KEY, policyDefinition.getKeyExpression());
        List<ConfigValue> paths = Stream.ofNullable(policyDefinition.path())
                .map(path -> new ConfigValue(path, "resource"))
                .toList();
        List<ConfigValue> methods = !scope.isAllCallers() && limitName.equals(LimitRegistry.GLOBAL)
                ? List.of()
                : actions.stream()
                        .map(action -> new ConfigValue(action, "actions"))
                        .toList();
        return new Declaration(
                limitName, origin, attributeValues, Map.of(), new Declaration.Route(paths, List.of(), methods));
    }

    /** The representation of a policy in responses and logs. It contains no caller key other than {@code userId}. */
    public record View(
            String id,
            @Nullable String userId,
            @Nullable BucketId bucketId,
            @Nullable String tier,
            @Nullable Boolean allTiers,
            String resource,
            @Nullable Long limit,
            @Nullable Window window,
            @Nullable Long burst,
            @Nullable Mode mode,
            List<String> actions,
            @Nullable Algorithm algorithm,
            @Nullable String keyType,
            @Nullable Instant expiresAt,
            Instant createdAt,
            Instant updatedAt)
            implements Json.Value {}

    public View toView() {
        return new View(
                getId(),
                scope.userId(),
                scope.userId() == null ? scope.bucketId() : null,
                scope.tier(),
                allTiers,
                getResource(),
                quotaPatch.limit(),
                quotaPatch.window(),
                quotaPatch.burst(),
                quotaPatch.mode(),
                HttpMethods.formatMethods(actions),
                definition == null ? null : definition.algorithm(),
                definition == null ? null : definition.keyType(),
                expiresAt,
                metadata.createdAt(),
                metadata.updatedAt());
    }
}
