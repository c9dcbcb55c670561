package io.ratelimit.internal.engine.plan;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.Expression.Input;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Share;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.log.LogThrottle;
import java.time.Duration;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Binds a limit to a method or a set of paths, with the expressions that convert a call to a {@link LimitRequest}. */
public final class LimitBinding {

    private static final Logger log = LoggerFactory.getLogger(LimitBinding.class);

    /** The location of a limit that is checked only programmatically. */
    public static final String PROGRAMMATIC_LOCATION = "RateLimiter";

    private final Limit limit;
    private final String location;
    private final Map<Attribute, Expression> expressions = new EnumMap<>(Attribute.class);
    private final boolean hasPostCallExpressions;
    private final Expression keyExpression;
    private final boolean keyReadsCaller;
    private final boolean conditionReadsKey;
    private final @Nullable Expression condition;
    private final @Nullable Expression costExpression;
    private final @Nullable Expression tierExpression;
    private final SettlementEvaluator settlementEvaluator;
    private final @Nullable Expression limitFrom;
    private final @Nullable Expression anchorExpression;
    private final @Nullable ShareEvaluator shareEvaluator;
    private final boolean mayReadKey;
    private final boolean mayRequireUser;
    private final long maxWaitNanos;
    private final boolean hasFallback;
    private final boolean headersEnabled;
    private final LogThrottle failureLogThrottle = new LogThrottle();
    private final AtomicBoolean missingCallerWarned = new AtomicBoolean();

    /**
     * Creates a binding. {@code defaultKey} and {@code defaultHeadersEnabled} apply if {@code declaration} does not set
     * {@code key} or {@code headers}.
     */
    public LimitBinding(
            Limit limit,
            Declaration declaration,
            String location,
            String defaultKey,
            boolean defaultHeadersEnabled,
            Expression.Compiler compiler) {
        this.limit = limit;
        this.location = location;
        Declaration inheritedDeclaration = new Declaration(
                        limit.getName(),
                        declaration.origin(),
                        limit.getDefinition().expressions())
                .withOverrides(declaration);
        boolean isAdaptive = limit.getDefinition().quota().isAdaptive();
        this.keyExpression = compiler.compile(
                Attribute.KEY,
                requireNonNullElse(
                        declaration.getValue(Attribute.KEY),
                        new ConfigValue(isAdaptive ? BucketKey.ALL : defaultKey, location)));
        expressions.put(Attribute.KEY, keyExpression);
        for (Attribute attribute : Attribute.listAttributes(Attribute::isExpression)) {
            ConfigValue source = inheritedDeclaration.getValue(attribute);
            if (source != null) {
                expressions.computeIfAbsent(attribute, _ -> compiler.compile(attribute, source));
            }
        }
        this.condition = expressions.get(Attribute.CONDITION);
        this.costExpression = expressions.get(Attribute.COST);
        this.tierExpression = expressions.get(Attribute.TIER);
        this.settlementEvaluator = new SettlementEvaluator(
                expressions.get(Attribute.COUNT_WHEN),
                expressions.get(Attribute.RESET_WHEN),
                expressions.get(Attribute.ACTUAL_COST),
                (attribute, failure) -> recordExpressionFailure(attribute, failure, "the call stays counted"));
        this.limitFrom = expressions.get(Attribute.LIMIT_FROM);
        this.anchorExpression = expressions.get(Attribute.ANCHOR);
        Expression priority = expressions.get(Attribute.PRIORITY);
        Expression shareBy = expressions.get(Attribute.SHARE_BY);
        this.shareEvaluator = isAdaptive || priority != null || shareBy != null
                ? new ShareEvaluator(
                        priority,
                        shareBy,
                        (attribute, failure) ->
                                recordExpressionFailure(attribute, failure, "the call gets the default"))
                : null;
        this.keyReadsCaller =
                keyExpression.getTraits().readsAnyInput(Input.REQUEST, Input.PARAMETERS, Input.CALLER, Input.USER);
        this.conditionReadsKey =
                condition != null && condition.getTraits().variableIndexes().contains(Variables.KEY_INDEX);
        this.mayReadKey = expressions.size() > 1;
        this.mayRequireUser = streamPreCallTraits().anyMatch(Expression.Traits::mayRequireUser);
        this.hasPostCallExpressions = expressions.keySet().stream().anyMatch(Attribute::isEvaluatedAfterCall);
        this.maxWaitNanos = declaration
                .parseValue(Attribute.MAX_WAIT, Duration.class, Duration.ZERO)
                .toNanos();
        this.hasFallback = declaration.getValue(Attribute.FALLBACK_METHOD) != null;
        // An adaptive limit is not a quota that a client could plan for.
        this.headersEnabled =
                declaration.parseValue(Attribute.HEADERS, Boolean.class, defaultHeadersEnabled) && !isAdaptive;
        validateDeclaration(inheritedDeclaration);
        if (hasActualCost()) {
            limit.markMetered();
        }
    }

    private void validateDeclaration(Declaration declaration) {
        ShareEvaluator.validateDeclaration(declaration, limit.getDefinition().quota(), mayWait());
        for (Attribute attribute : Attribute.listAttributes(Attribute::isEvaluatedAfterCall)) {
            ConfigValue postCallValue = declaration.getValue(attribute);
            if (postCallValue != null && limit.getDefinition().quota().isConcurrency()) {
                throw postCallValue.createInvalidException(
                        "but a concurrency limit counts a call only while it runs",
                        "Remove it, or move it to a rate limit");
            }
        }
        if (anchorExpression != null && anchorExpression.getTraits().inputs().isEmpty()) {
            try {
                ExpressionValues.toAnchor(
                        anchorExpression.evaluate(Variables.of(CallContext.NONE)),
                        limit.getDefinition().quota());
            } catch (Expression.EvaluationFailure failure) {
                throw requireNonNull(declaration.getValue(Attribute.ANCHOR))
                        .createInvalidException("which " + failure.getMessage(), "Correct the anchor");
            }
        }
        ConfigValue tierValue = declaration.getValue(Attribute.TIER);
        if (tierValue != null && limit.getDefinition().tiers().isEmpty()) {
            throw tierValue.createInvalidException(
                    "but the limit has no tiers", "List them under ratelimit.limits." + limit.getName() + ".tiers");
        }
        if (tierValue == null
                && !location.equals(PROGRAMMATIC_LOCATION)
                && !limit.getDefinition().tiers().isEmpty()) {
            throw new InvalidLimitException(
                    declaration.origin(),
                    "has tiers, but no tier expression to select one",
                    "Set tier, such as \"@plans.of(user)\"");
        }
    }

    /** Returns the descriptor of this binding for {@link Limit#getBindings}. */
    public Limit.BindingDescriptor toDescriptor() {
        // The statistics and overrides of an adaptive limit identify callers by shareBy.
        Expression callerExpression = limit.getDefinition().quota().isAdaptive()
                ? expressions.getOrDefault(Attribute.SHARE_BY, keyExpression)
                : keyExpression;
        KeyKind kind = callerExpression.getTraits().keyKind();
        String constantKey = kind == KeyKind.GLOBAL
                ? ExpressionValues.toKeyText(callerExpression.evaluate(Variables.of(CallContext.NONE)))
                : null;
        Map<Attribute, Limit.KeyExpression> quotaExpressions = new EnumMap<>(Attribute.class);
        expressions.forEach((attribute, expression) -> {
            if (attribute != Attribute.KEY && attribute.isValidOn(Attribute.Target.CODE)) {
                quotaExpressions.put(attribute, new KeyEvaluator(keyExpression, expression));
            }
        });
        return new Limit.BindingDescriptor(location, callerExpression.getSource(), kind, constantKey, quotaExpressions);
    }

    public Limit getLimit() {
        return limit;
    }

    public String getLocation() {
        return location;
    }

    public boolean isHeadersEnabled() {
        return headersEnabled;
    }

    public boolean mayWait() {
        return maxWaitNanos > 0;
    }

    /** Returns whether an expression must be evaluated when a call completes. */
    public boolean hasPostCallExpressions() {
        return hasPostCallExpressions;
    }

    public boolean hasCountWhen() {
        return settlementEvaluator.countWhen() != null;
    }

    public boolean hasActualCost() {
        return settlementEvaluator.actualCost() != null;
    }

    public SettlementEvaluator getSettlementEvaluator() {
        return settlementEvaluator;
    }

    /** Returns whether the key is the client address and the limit can be checked before authentication. */
    public boolean requiresOnlyAddress() {
        return (keyExpression.getTraits().keyKind() == KeyKind.IP
                        || keyExpression.getTraits().keyKind() == KeyKind.ADDRESS)
                && !mayRequireUser();
    }

    /** Returns whether a pre-call expression may read the authenticated user. */
    public boolean mayRequireUser() {
        return mayRequireUser;
    }

    /** Returns whether a pre-call expression reads {@code input}. */
    public boolean readsInput(Input input) {
        return streamPreCallTraits().anyMatch(traits -> traits.readsAnyInput(input));
    }

    public boolean readsParameter(String name) {
        return streamPreCallTraits()
                .anyMatch(traits -> traits.requestParameterNames().contains(name));
    }

    private Stream<Expression.Traits> streamPreCallTraits() {
        return expressions.entrySet().stream()
                .filter(entry -> !entry.getKey().isEvaluatedAfterCall())
                .map(entry -> entry.getValue().getTraits());
    }

    /**
     * Evaluates the pre-call expressions and builds the request, without acquiring permits. Returns null if the limit
     * does not apply to this call.
     *
     * @param purpose if not null, the call is counted in a {@linkplain BucketKey#ofPurpose reserved} bucket, and the
     *     key expression is not evaluated
     */
    public @Nullable LimitRequest prepareRequest(
            Variables callVariables, QuotaResolver quotaResolver, @Nullable String purpose) {
        if (limit.getDefinition().quota().mode() == Mode.OFF
                && limit.getOverrides().isEmpty()) {
            return null;
        }
        CallContext call = callVariables.call();
        BucketKey bucketKey = null;
        CallerQuotaParameters quotaParameters = CallerQuotaParameters.NONE;
        Attribute currentAttribute = Attribute.CONDITION;
        try {
            // A condition often guards a key expression that would fail, so the condition is evaluated first unless it
            // reads the key.
            if (!conditionReadsKey && !matchesCondition(callVariables)) {
                return null;
            }
            currentAttribute = Attribute.KEY;
            Object keyValue = purpose == null ? keyExpression.evaluate(callVariables) : null;
            Variables variables = mayReadKey ? callVariables.withKey(keyValue) : callVariables;
            currentAttribute = Attribute.CONDITION;
            if (conditionReadsKey && !matchesCondition(variables)) {
                return null;
            }
            currentAttribute = Attribute.KEY;
            bucketKey = purpose == null
                    ? BucketKey.of(limit, ExpressionValues.toKeyText(keyValue), call)
                    : BucketKey.ofPurpose(limit, purpose, call);
            warnIfNoCaller(bucketKey, call);
            Share share = shareEvaluator == null ? null : shareEvaluator.evaluateShare(variables);
            bucketKey = share == null ? bucketKey : LimitRequest.selectKey(bucketKey, share);
            currentAttribute = Attribute.TIER;
            quotaParameters = CallerQuotaParameters.of(evaluateTier(variables));
            currentAttribute = Attribute.LIMIT_FROM;
            Long callerLimit = limitFrom == null ? null : ExpressionValues.toPermits(limitFrom.evaluate(variables));
            currentAttribute = Attribute.ANCHOR;
            Anchor callerAnchor = anchorExpression == null
                    ? null
                    : ExpressionValues.toAnchor(
                            anchorExpression.evaluate(variables),
                            limit.getDefinition().quota());
            Quota quota = quotaResolver.resolveQuota(
                    bucketKey,
                    callerLimit == null && callerAnchor == null
                            ? quotaParameters
                            : new CallerQuotaParameters(quotaParameters.tier(), callerLimit, callerAnchor),
                    call);
            if (quota.mode() == Mode.OFF) {
                return null;
            }
            currentAttribute = Attribute.COST;
            long permits = costExpression == null ? 1 : ExpressionValues.toCost(costExpression.evaluate(variables));
            LimitRequest request = createRequest(bucketKey, quota, permits, variables);
            return share == null ? request : request.withShare(share);
        } catch (RuntimeException e) {
            limit.getStatistics().expressionErrorCount.increment();
            if (currentAttribute == Attribute.LIMIT_FROM || currentAttribute == Attribute.ANCHOR) {
                // These values come from the application's data, so the client cannot correct the failure.
                logExpressionFailure(currentAttribute, e, "the call fails");
            }
            if (purpose != null) {
                return createBaseRequest(BucketKey.ofPurpose(limit, purpose, call), callVariables, quotaResolver);
            }
            BucketKey fallbackKey = bucketKey != null ? bucketKey : BucketKey.of(limit, null, call);
            if (!quotaResolver.resolveQuota(fallbackKey, quotaParameters, call).isEnforced()) {
                return null;
            }
            throw e instanceof Expression.EvaluationFailure failure
                    ? createInvalidRequestException(limit, currentAttribute, failure)
                    : e;
        }
    }

    /**
     * Creates a request under the base quota, because a failing application bean must not block an operator's request.
     */
    private @Nullable LimitRequest createBaseRequest(
            BucketKey bucketKey, Variables variables, QuotaResolver quotaResolver) {
        Quota quota = quotaResolver.resolveQuota(bucketKey, CallerQuotaParameters.NONE, variables.call());
        return quota.mode() == Mode.OFF ? null : createRequest(bucketKey, quota, 1, variables);
    }

    private LimitRequest createRequest(BucketKey bucketKey, Quota quota, long permits, Variables variables) {
        long waitNanos = quota.mode() == Mode.ENFORCE ? getMaxWaitNanos() : 0;
        return new LimitRequest(bucketKey, quota, Acquire.of(permits, waitNanos), this, variables);
    }

    /**
     * Returns the maximum wait. {@link WaitDeadline} does not apply if there is a fallback method, which must be called
     * only after the full declared wait.
     */
    private long getMaxWaitNanos() {
        return hasFallback ? maxWaitNanos : WaitDeadline.clampMaxWait(maxWaitNanos);
    }

    /** Returns an empty string if the call has no tier. */
    private String evaluateTier(Variables variables) {
        String tier = tierExpression == null
                ? ""
                : requireNonNullElse(ExpressionValues.toKeyText(tierExpression.evaluate(variables)), "");
        limit.recordIfUnknownTier(tier);
        return tier;
    }

    private boolean matchesCondition(Variables variables) {
        return condition == null || ExpressionValues.toBoolean(condition.evaluate(variables));
    }

    private void warnIfNoCaller(BucketKey bucketKey, CallContext call) {
        boolean isKeyedByCaller =
                bucketKey.getText() == null ? keyExpression.getTraits().keyKind() != KeyKind.GLOBAL : keyReadsCaller;
        if (isKeyedByCaller
                && call.getRequest() == null
                && !missingCallerWarned.get()
                && call.getCaller() == null
                && !missingCallerWarned.getAndSet(true)) {
            log.warn(
                    "The key expression found no caller, so all such calls share a bucket. Pass the caller as an argument;"
                            + " on WebFlux, return a Mono or set spring.reactor.context-propagation=auto: limit={} at={}",
                    limit.getName(),
                    location);
        }
    }

    public static InvalidRateLimitRequestException createInvalidRequestException(
            Limit limit, Attribute attribute, Expression.EvaluationFailure failure) {
        String reason = "its " + attribute.toCamelCase() + " " + failure.getMessage();
        return switch (attribute) {
            case LIMIT_FROM, ANCHOR, ACTUAL_COST ->
                InvalidRateLimitRequestException.ofApplicationError(limit.getName(), reason, failure.getCause());
            default -> new InvalidRateLimitRequestException(limit.getName(), reason, failure.getCause());
        };
    }

    private void recordExpressionFailure(Attribute attribute, RuntimeException failure, String consequence) {
        limit.getStatistics().expressionErrorCount.increment();
        logExpressionFailure(attribute, failure, consequence);
    }

    /** Logs an expression failure. The message of an application exception is omitted, because it may contain a key. */
    private void logExpressionFailure(Attribute attribute, RuntimeException failure, String consequence) {
        if (failureLogThrottle.recordOccurrence() > 0) {
            String errorDescription = failure instanceof Expression.EvaluationFailure expressionFailure
                    ? expressionFailure.toLogMessage()
                    : failure.getClass().getName();
            log.warn(
                    "{} failed, so {}: limit={} error={}",
                    attribute.toCamelCase(),
                    consequence,
                    limit.getName(),
                    Json.write(errorDescription));
        }
    }
}
