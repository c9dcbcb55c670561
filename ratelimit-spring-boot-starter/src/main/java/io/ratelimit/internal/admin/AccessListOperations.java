package io.ratelimit.internal.admin;

import inet.ipaddr.IPAddress;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.access.AccessList;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.net.Addresses;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Lists, adds and removes the entries of the allowlist and the denylist. */
public final class AccessListOperations {
    private static final int PAGE_SIZE = 200;

    private record EntryView(
            String id,
            String resource,
            @Nullable String entry,
            @Nullable Instant expiresAt,
            @Nullable String reason,
            Instant updatedAt,
            String updatedBy)
            implements Json.Value {}

    /**
     * @param configuredEntries the entries from the configuration, which cannot be removed at run time
     * @param matchCount the number of checks on this instance that the list has decided
     */
    private record ListView(
            List<String> configuredEntries,
            List<?> entries,
            @Nullable String nextCursor,
            long matchCount) implements Json.Value {}

    private final LimitRegistry limits;
    private final PolicyService policyService;
    private final Supplier<ClientAddressResolver> addressResolver;

    AccessListOperations(BucketResolver resolver, Supplier<ClientAddressResolver> addressResolver) {
        this.limits = resolver.limits();
        this.policyService = resolver.policyService();
        this.addressResolver = addressResolver;
    }

    /** Returns one page of the list, newest first. If {@code entryText} is not null, returns only that entry. */
    public Map<String, Object> listEntries(String listName, @Nullable String entryText, @Nullable String cursor) {
        AccessList list = limits.getAccessLists().getList(listName);
        AccessEntry entry = ConfigValue.parseOptional(entryText, "entry", AccessEntry::parse);
        List<Policy> policies = entry == null
                ? policyService
                        .getRegistry()
                        .streamPoliciesBefore(listName, cursor)
                        .limit(PAGE_SIZE + 1L)
                        .toList()
                : policyService
                        .getRegistry()
                        .findPoliciesInScope(listName, PolicyScope.ofListEntry(listName, entry, limits));
        return Json.merge(new ListView(
                list.getConfiguredEntries().stream()
                        .filter(configuredEntry -> entry == null || entry.equals(configuredEntry))
                        .map(AccessEntry::text)
                        .toList(),
                policies.stream()
                        .limit(PAGE_SIZE)
                        .map(AccessListOperations::describeEntry)
                        .toList(),
                policies.size() > PAGE_SIZE ? policies.get(PAGE_SIZE - 1).getId() : null,
                list.getMatchCount()));
    }

    public Map<String, Object> addEntry(
            Actor actor, CallContext sender, String listName, @Nullable String entryText, @Nullable String ttl) {
        AccessEntry entry = AccessEntry.parse(ConfigValue.ofRequired(entryText, "entry"));
        validateEntry(actor, sender, listName, entry);
        return describeResult(policyService.upsertPolicy(
                actor, false, factory -> factory.createListEntry(listName, entry, ttl, actor.reason())));
    }

    public Map<String, Object> removeEntry(Actor actor, String listName, @Nullable String entryText) {
        AccessEntry entry = AccessEntry.parse(ConfigValue.ofRequired(entryText, "entry"));
        PolicyScope scope = PolicyScope.ofListEntry(listName, entry, limits);
        if (limits.getAccessLists().getList(listName).getConfiguredEntries().contains(entry)
                && policyService
                        .getRegistry()
                        .findPoliciesInScope(listName, scope)
                        .isEmpty()) {
            throw new ManagementException(
                    ManagementException.Reason.CONFLICT,
                    "entry",
                    "'" + entry.text() + "' is in the configuration, and can be removed only there.");
        }
        return describeResult(policyService.deletePoliciesInScopes(actor, listName, List.of(scope), false));
    }

    public Map<String, Object> undoChange(Actor actor, CallContext sender, String listName, @Nullable String changeId) {
        return describeResult(policyService
                .getHistory()
                .undoChange(
                        actor,
                        ConfigValue.ofRequired(changeId, "change").text(),
                        listName,
                        policy -> validateEntry(actor, sender, listName, policy.parseListEntry())));
    }

    private void validateEntry(Actor actor, CallContext sender, String listName, AccessEntry entry) {
        ConfigValue value = new ConfigValue(entry.text(), "entry");
        IPAddress block = entry.block();
        if (listName.equals(AccessLists.ALLOWLIST)) {
            if (block != null) {
                addressResolver.get().requireVerifiableAddresses(value);
            }
            return;
        }
        IPAddress senderAddress = sender.getAddress() == null ? null : Addresses.parse(sender.getAddress());
        if (block == null
                ? entry.text().equals(CallContext.USER_PREFIX + actor.user())
                : senderAddress != null && block.contains(senderAddress)) {
            throw value.createInvalidException("which would deny the sender of this request", "Use a narrower entry");
        }
        if (block != null && addressResolver.get().containsTrustedProxy(block)) {
            throw value.createInvalidException(
                    "which would deny a trusted proxy", "Use a narrower entry, or narrow ratelimit.trusted-proxies");
        }
    }

    private Map<String, Object> describeResult(Policy policy) {
        return policyService.addResponseNote(describeEntry(policy));
    }

    static Map<String, Object> describeEntry(Policy policy) {
        Policy.Metadata metadata = policy.metadata();
        return Json.merge(new EntryView(
                policy.getId(),
                policy.limitName(),
                policy.scope().userId(),
                policy.expiresAt(),
                metadata.reason(),
                metadata.updatedAt(),
                metadata.updatedBy()));
    }
}
