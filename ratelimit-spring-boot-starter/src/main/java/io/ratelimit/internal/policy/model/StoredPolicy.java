package io.ratelimit.internal.policy.model;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The fields of a stored policy that are written in addition to its {@link Policy.View}. The JSON format is described
 * in docs/stored-formats.md, and every later release must be able to read it.
 *
 * @param request in a receipt, the hash of the request whose response the receipt stores
 */
public record StoredPolicy(
        @Nullable String id,
        @Nullable String createdAt,
        @Nullable String updatedAt,
        @Nullable String updatedBy,
        @Nullable String secretId,
        @Nullable String partOf,
        @Nullable String keyPrefix,
        @Nullable String reason,
        @Nullable String limitName,
        @Nullable String userKey,
        @Nullable String path,
        @Nullable String deletedBy,
        @Nullable String request)
        implements Json.Value {
    public static String serializePolicy(Policy policy, @Nullable String deletedBy, @Nullable String requestHash) {
        Policy.Metadata metadata = policy.metadata();
        String path = policy.definition() == null ? null : policy.definition().path();
        return Json.write(Json.merge(
                policy.toView(),
                new StoredPolicy(
                        null,
                        null,
                        null,
                        metadata.updatedBy(),
                        metadata.secretId(),
                        metadata.parentId(),
                        metadata.keyPrefix(),
                        metadata.reason(),
                        policy.limitName(),
                        policy.scope().userKey(),
                        path,
                        deletedBy,
                        requestHash)));
    }

    /** Returns the JSON body of a tombstone: the stored policy's {@code fields}, with {@code deletedBy} added. */
    public static String serializeTombstone(Map<?, ?> fields, String deletedBy) {
        return Json.write(Json.merge(fields, Map.of("deletedBy", deletedBy)));
    }

    public static StoredPolicy of(String json) {
        return PolicyInput.bindFields(PolicyInput.parseJsonObject(json), StoredPolicy.class);
    }

    /**
     * Parses a stored policy, and validates it as strictly as a request, so that write access to the repository cannot
     * be used to inject an expression.
     */
    public static Policy deserializePolicy(String json, LimitRegistry limits) {
        Map<?, ?> fields = PolicyInput.parseJsonObject(json);
        StoredPolicy storedPolicy = PolicyInput.bindFields(fields, StoredPolicy.class);
        PolicyInput input = PolicyInput.of(fields);
        ConfigValue nameValue = ConfigValue.ofRequired(storedPolicy.limitName, "limitName");
        String name = AccessLists.isListName(nameValue.text()) ? nameValue.text() : Names.validateName(nameValue);
        BucketId bucketId = storedPolicy.userKey != null
                ? limits.computeBucketId(name, storedPolicy.userKey)
                : ConfigValue.parseOptional(input.bucketId(), "bucketId", BucketId::parse);
        String tier = ConfigValue.parseOptional(input.tier(), "tier", Names::validateName);
        if (AccessLists.isListName(name)) {
            AccessEntry.parse(ConfigValue.ofRequired(input.userId(), "userId"));
        }
        return new Policy(
                name,
                new PolicyScope(
                        PolicyInput.validatePlainText(input.userId(), "userId"), storedPolicy.userKey, bucketId, tier),
                input.toQuotaPatch(ConfigValue.parseOptional(input.window(), "window", Window::parse)),
                input.parseHttpMethods(),
                input.keyType() == null
                        ? null
                        : PolicyDefinition.ofPath(storedPolicy.path).withInput(input),
                ConfigValue.parseOptional(input.expiresAt(), "expiresAt", ConfigValue::parseInstant),
                input.isForAllTiers(),
                new Policy.Metadata(
                        ConfigValue.ofRequired(storedPolicy.id, "id").text(),
                        ConfigValue.ofRequired(storedPolicy.createdAt, "createdAt")
                                .parseInstant(),
                        ConfigValue.ofRequired(storedPolicy.updatedAt, "updatedAt")
                                .parseInstant(),
                        ConfigValue.ofRequired(storedPolicy.updatedBy, "updatedBy")
                                .text(),
                        storedPolicy.secretId,
                        storedPolicy.partOf,
                        storedPolicy.keyPrefix,
                        PolicyInput.validatePlainText(storedPolicy.reason, "reason")));
    }
}
