package io.ratelimit.internal.admin.actuator;

import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.internal.adapter.http.ActuatorBody;
import io.ratelimit.internal.adapter.http.response.ErrorFormat;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.admin.AdminService;
import io.ratelimit.internal.admin.AdminTarget;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.AuditLog;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.spi.Ticker;
import java.security.Principal;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.boot.actuate.endpoint.Access;
import org.springframework.boot.actuate.endpoint.EndpointId;
import org.springframework.boot.actuate.endpoint.OperationType;
import org.springframework.boot.actuate.endpoint.annotation.DeleteOperation;
import org.springframework.boot.actuate.endpoint.annotation.ReadOperation;
import org.springframework.boot.actuate.endpoint.annotation.Selector;
import org.springframework.boot.actuate.endpoint.annotation.WriteOperation;
import org.springframework.boot.actuate.endpoint.invoke.OperationInvoker;
import org.springframework.boot.actuate.endpoint.invoke.OperationInvokerAdvisor;
import org.springframework.boot.actuate.endpoint.invoke.OperationParameter;
import org.springframework.boot.actuate.endpoint.invoke.OperationParameters;
import org.springframework.boot.actuate.endpoint.web.WebEndpointResponse;
import org.springframework.boot.actuate.endpoint.web.annotation.WebEndpoint;
import org.springframework.lang.Nullable;

/**
 * The {@code /actuator/ratelimits} endpoint. A request can identify a bucket by {@code key} or by {@code bucketId}, but
 * the response identifies the bucket only by its id.
 */
@SuppressWarnings("deprecation") // Spring Boot 3 needs Spring's own @Nullable for an optional parameter.
@WebEndpoint(id = "ratelimits", defaultAccess = Access.READ_ONLY)
public final class RateLimitsEndpoint implements OperationInvokerAdvisor {
    private static final EndpointId ID = EndpointId.of("ratelimits");

    /** The arguments that are not request fields: the path selectors and Spring Security's CSRF token. */
    private static final List<String> IGNORED_ARGUMENTS = List.of("name", "subresource", "_csrf");

    /** The fields that a write to the allowlist or the denylist may have. */
    private static final List<String> LIST_FIELDS = List.of("entry", "ttl", "reason", "change");

    private final AdminService admin;
    private final Supplier<CallContext> currentCall;

    public RateLimitsEndpoint(AdminService admin, Supplier<CallContext> currentCall) {
        this.admin = admin;
        this.currentCall = currentCall;
    }

    /**
     * Wraps each write and delete operation to reject unknown fields and oversized bodies. Spring Boot ignores unknown
     * fields, so a write with a misspelled {@code key} field would otherwise apply to all callers.
     */
    @Override
    public OperationInvoker apply(
            EndpointId endpointId, OperationType type, OperationParameters parameters, OperationInvoker invoker) {
        if (!endpointId.equals(ID) || type == OperationType.READ) {
            return invoker;
        }
        List<String> allowedFields = parameters.stream()
                .filter(parameter ->
                        parameter.getType() == String.class && parameter.getAnnotation(Selector.class) == null)
                .map(OperationParameter::getName)
                .toList();
        return context -> {
            Map<String, Object> requestFields = new LinkedHashMap<>(context.getArguments());
            requestFields.keySet().removeAll(IGNORED_ARGUMENTS);
            requestFields.values().removeIf(CallContext.class::isInstance);
            try {
                if (requestFields.containsKey(ActuatorBody.OVERSIZED_FIELD)) {
                    throw ManagementException.ofOversizedBody();
                }
                boolean isList = AccessLists.isListName(
                        String.valueOf(context.getArguments().get("name")));
                PolicyInput.of(
                        requestFields,
                        allowedFields.stream()
                                .filter(field -> isList ? LIST_FIELDS.contains(field) : !field.equals("entry"))
                                .toList());
            } catch (InvalidLimitException | ManagementException rejection) {
                return executeAuditedWrite(
                        context.resolveArgument(Principal.class),
                        context.getArguments().get("rateLimitCall") instanceof CallContext call ? call : null,
                        type == OperationType.WRITE ? "override" : "delete",
                        String.valueOf(context.getArguments().get("name")),
                        null,
                        actor -> {
                            throw rejection;
                        });
            }
            return invoker.invoke(context);
        };
    }

    @ReadOperation
    public Map<String, Object> listLimits() {
        return admin.limits().buildOverview();
    }

    /**
     * Returns the details of the limit {@code name}, or the cluster view for {@code _fleet}, the change history for
     * {@code _history}, or the entries of {@code _allowlist} or {@code _denylist}. These names cannot conflict with a limit name, which never starts with an underscore.
     */
    @ReadOperation
    public WebEndpointResponse<Map<String, Object>> getLimit(
            @Selector String name,
            @Nullable String key,
            @Nullable String bucketId,
            @Nullable String entry,
            @Nullable String cursor) {
        return executeOperation(currentCall.get(), () -> switch (name) {
            case "_fleet" -> admin.traffic().buildClusterView();
            case "_history" -> admin.overrides().buildHistoryView(null);
            case AccessLists.ALLOWLIST, AccessLists.DENYLIST ->
                admin.accessLists().listEntries(name, entry, cursor);
            default -> admin.limits().buildLimitDetail(name, key, bucketId);
        });
    }

    /**
     * Returns the view that {@code subresource} selects: {@code callers}, {@code sizing} or {@code history}. If {@code name}
     * is {@code _login}, {@code lockouts} selects the lockout state of {@code account}.
     */
    @ReadOperation
    public WebEndpointResponse<Map<String, Object>> getLimitView(
            @Selector String name,
            @Selector String subresource,
            @Nullable String limit,
            @Nullable String tier,
            @Nullable String account) {
        if (name.equals("_login") && subresource.equals("lockouts")) {
            return executeOperation(currentCall.get(), () -> admin.accounts().describeAccount(account));
        }
        return switch (subresource) {
            case "callers" ->
                executeOperation(currentCall.get(), () -> admin.traffic().buildCallersView(name));
            case "sizing" ->
                executeOperation(currentCall.get(), () -> admin.traffic().buildSizingView(name, tier, limit));
            case "history" ->
                executeOperation(currentCall.get(), () -> admin.overrides().buildHistoryView(name));
            default -> new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
        };
    }

    @WriteOperation
    public WebEndpointResponse<Map<String, Object>> writeOverride(
            @Selector String name,
            @Nullable String limit,
            @Nullable String window,
            @Nullable String burst,
            @Nullable String mode,
            @Nullable String key,
            @Nullable String bucketId,
            @Nullable String tier,
            @Nullable String ttl,
            @Nullable String allTiers,
            @Nullable String entry,
            @Nullable String reason,
            @Nullable Principal principal,
            @Nullable CallContext rateLimitCall) {
        if (AccessLists.isListName(name)) {
            return executeAuditedWrite(
                    principal,
                    rateLimitCall,
                    "add-entry",
                    name,
                    reason,
                    actor -> admin.accessLists().addEntry(actor, resolveCall(rateLimitCall), name, entry, ttl));
        }
        PolicyInput input = PolicyInput.ofOverride(limit, window, burst, mode, allTiers, ttl);
        return executeAuditedWrite(
                principal,
                rateLimitCall,
                "override",
                name,
                reason,
                actor -> admin.overrides().writeOverride(actor, new AdminTarget(name, key, bucketId, tier), input));
    }

    /** Reverts the change with the id {@code change}. Responds with 404 unless {@code subresource} is {@code undo}. */
    @WriteOperation
    public WebEndpointResponse<Map<String, Object>> undoChange(
            @Selector String name,
            @Selector String subresource,
            @Nullable String change,
            @Nullable String reason,
            @Nullable Principal principal,
            @Nullable CallContext rateLimitCall) {
        return subresource.equals("undo")
                ? executeAuditedWrite(
                        principal,
                        rateLimitCall,
                        "undo",
                        name,
                        reason,
                        actor -> AccessLists.isListName(name)
                                ? admin.accessLists().undoChange(actor, resolveCall(rateLimitCall), name, change)
                                : admin.overrides().undoChange(actor, name, change))
                : new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
    }

    /** Removes {@code entry} from the list {@code name}. Responds with 404 if {@code name} is not the name of a list. */
    @DeleteOperation
    public WebEndpointResponse<Map<String, Object>> deleteListEntry(
            @Selector String name,
            @Nullable String entry,
            @Nullable String reason,
            @Nullable Principal principal,
            @Nullable CallContext rateLimitCall) {
        return AccessLists.isListName(name)
                ? executeAuditedWrite(
                        principal,
                        rateLimitCall,
                        "remove-entry",
                        name,
                        reason,
                        actor -> admin.accessLists().removeEntry(actor, name, entry))
                : new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
    }

    /**
     * Resets a bucket if {@code subresource} is {@code bucket}, or deletes an override if it is {@code override}. For the path
     * {@code _login/lockouts}, unlocks {@code account}.
     */
    @DeleteOperation
    public WebEndpointResponse<Map<String, Object>> deleteResource(
            @Selector String name,
            @Selector String subresource,
            @Nullable String key,
            @Nullable String bucketId,
            @Nullable String tier,
            @Nullable String account,
            @Nullable String reason,
            @Nullable Principal principal,
            @Nullable CallContext rateLimitCall) {
        if (name.equals("_login") && subresource.equals("lockouts")) {
            return executeAuditedWrite(
                    principal,
                    rateLimitCall,
                    "unlock",
                    name,
                    reason,
                    actor -> admin.accounts().unlockAccount(actor, account));
        }
        if (account != null) {
            return executeAuditedWrite(principal, rateLimitCall, "delete", name, reason, _ -> {
                throw new InvalidLimitException(
                        "account", "is only for _login/lockouts", "Specify a key or a bucketId");
            });
        }
        AdminTarget target = new AdminTarget(name, key, bucketId, tier);
        return switch (subresource) {
            case "bucket" ->
                executeAuditedWrite(
                        principal,
                        rateLimitCall,
                        "reset",
                        name,
                        reason,
                        actor -> admin.buckets().resetBucket(actor, target));
            case "override" ->
                executeAuditedWrite(
                        principal,
                        rateLimitCall,
                        "drop-override",
                        name,
                        reason,
                        actor -> admin.overrides().deleteOverride(actor, target));
            default -> new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
        };
    }

    /**
     * Runs {@code writeOperation} and records the outcome in the audit log.
     *
     * @param rateLimitCall the current request on WebFlux, where the request is not bound to the thread; otherwise null
     */
    private WebEndpointResponse<Map<String, Object>> executeAuditedWrite(
            @Nullable Principal principal,
            @Nullable CallContext rateLimitCall,
            String action,
            String limitName,
            @Nullable String reason,
            Function<Actor, Map<String, Object>> writeOperation) {
        CallContext call = resolveCall(rateLimitCall);
        return executeOperation(call, () -> {
            Actor actor = Actor.of(principal == null ? null : principal.getName(), call, null);
            Actor actorWithReason;
            try {
                actorWithReason = actor.withReason(reason);
            } catch (InvalidLimitException invalidReason) {
                throw new AuditLog(actor).auditRejection(action, limitName, invalidReason);
            }
            return new AuditLog(actorWithReason)
                    .runAudited(action, limitName, () -> writeOperation.apply(actorWithReason), result -> result);
        });
    }

    private CallContext resolveCall(@Nullable CallContext rateLimitCall) {
        return requireNonNullElseGet(rateLimitCall, currentCall);
    }

    /**
     * Runs {@code operation} and converts a failure to an error response. The body is built here because Spring Boot's
     * error body omits the message that names the invalid field.
     */
    private WebEndpointResponse<Map<String, Object>> executeOperation(
            CallContext call, Supplier<Map<String, Object>> operation) {
        try {
            return new WebEndpointResponse<>(operation.get());
        } catch (RuntimeException e) {
            HttpError error = ManagementException.toHttpError(e);
            call.disableCaching();
            Object body = ErrorFormat.DEFAULT.buildBody(
                    error, call, null, Ticker.instant(admin.ticker().now()));
            return new WebEndpointResponse<>(Json.merge(body), error.status().value());
        }
    }
}
