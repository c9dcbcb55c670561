package io.ratelimit.internal.adapter.login;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitBinder;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import java.time.Duration;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Declares the three limits on failed logins, and holds their effective bindings. */
public final class LoginLimits implements LimitBinder {
    public static final String ACCOUNT_LIMIT_NAME = "login-account";
    static final String ATTEMPT_LIMIT_NAME = "login-attempt";
    static final Duration MARKER_TTL = Duration.ofDays(30);

    private static final String ORIGIN = "the login guard";
    private static final String FAILURE_CONDITION = "#exception != null";

    /** @param markerLimit the limit whose buckets store the known address, unlock and lockout markers */
    record BoundLimits(List<LimitBinding> bindings, Limit markerLimit) {}

    private final LimitRegistry limitRegistry;
    private final ExpressionParser expressionParser;
    private volatile @Nullable BoundLimits boundLimits;

    public LoginLimits(LimitRegistry limitRegistry, ExpressionParser expressionParser) {
        this.limitRegistry = limitRegistry;
        this.expressionParser = expressionParser;
    }

    /** Returns the default declarations of the login limits, which configuration can override by limit name. */
    public static List<Declaration> createDeclarations() {
        return List.of(
                createDeclaration(
                        ATTEMPT_LIMIT_NAME,
                        "{#account, ip}",
                        "5",
                        "15m",
                        Map.of(Attribute.LOCKOUT, "15m, 1h, 1d", Attribute.RESET_WHEN, "#exception == null")),
                createDeclaration("login-address", "ip", "100", "1h", Map.of()),
                createDeclaration(ACCOUNT_LIMIT_NAME, "#account", "50", "1h", Map.of()));
    }

    private static Declaration createDeclaration(
            String limitName,
            String keyExpression,
            String limit,
            String window,
            Map<Attribute, String> extraAttributes) {
        Map<Attribute, String> attributes = new EnumMap<>(Map.of(
                Attribute.KEY, keyExpression,
                Attribute.LIMIT, limit,
                Attribute.WINDOW, window,
                Attribute.ALGORITHM, "sliding-window",
                Attribute.COUNT_WHEN, FAILURE_CONDITION,
                Attribute.MAX_WAIT, "5s"));
        attributes.putAll(extraAttributes);
        Map<Attribute, ConfigValue> configValues = new EnumMap<>(Attribute.class);
        attributes.forEach((attribute, text) -> configValues.put(attribute, new ConfigValue(text, ORIGIN)));
        return new Declaration(limitName, ORIGIN, configValues);
    }

    @Override
    public void bindLimits(LimitRegistry registry) {
        List<LimitBinding> bindings = createDeclarations().stream()
                .map(declaration -> bindLimit(registry, declaration.name()))
                .toList();
        // The markers use the same store, namespace and store failure policy as the login-account limit.
        Map<Attribute, ConfigValue> markerConfigValues =
                new EnumMap<>(requireNonNull(registry.findConfiguredDeclaration(ACCOUNT_LIMIT_NAME))
                        .values());
        markerConfigValues.keySet().retainAll(Set.of(Attribute.STORE, Attribute.NAMESPACE, Attribute.ON_STORE_FAILURE));
        Declaration markerDeclaration = createDeclaration(
                        "login-known", "", "1", "1s", Map.of(Attribute.MODE, "shadow", Attribute.MAX_PAUSE, "30d"))
                .withOverrides(new Declaration("", ORIGIN, markerConfigValues));
        if (registry.equals(limitRegistry)) {
            boundLimits = new BoundLimits(bindings, limitRegistry.createUnregisteredLimit(markerDeclaration));
        }
    }

    private LimitBinding bindLimit(LimitRegistry registry, String limitName) {
        Declaration declaration = requireNonNull(registry.findConfiguredDeclaration(limitName));
        Limit limit = registry.getDeclaredLimit(limitName);
        LimitBinding binding = new LimitBinding(
                limit,
                declaration,
                "password checks",
                "",
                false,
                expressionParser.createProgrammaticCompiler("account"));
        limit.addBinding(binding.toDescriptor());
        return binding;
    }

    static LimitRequest createMarkerQuery(Limit markerLimit, String key) {
        return LimitRequest.of(
                        BucketKey.of(markerLimit, key, CallContext.NONE),
                        markerLimit.getDefinition().quota(),
                        1,
                        CallContext.NONE)
                .toCheck(Peek::new);
    }

    /** Returns the expiry time of the marker that {@code query} read, or 0 if there is no marker. */
    static long getMarkerExpiry(@Nullable LimitRequest query, CallPermit permit) {
        for (LimitResult result : permit.getResults()) {
            if (query != null
                    && result.getKey().isSameBucket(query.key())
                    && result.outcome() instanceof Snapshot snapshot) {
                return snapshot.usage().blocking().pausedUntil();
            }
        }
        return 0;
    }

    BoundLimits getEffectiveLimits() {
        if (boundLimits == null) {
            // A bean is authenticating during context startup, before the limits have been bound.
            bindLimits(limitRegistry);
        }
        return requireNonNull(boundLimits);
    }
}
