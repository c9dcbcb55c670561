package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNull;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.config.Percentage;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.Window;
import java.time.Duration;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** Validates the declarations of a limit, and converts them to its {@link LimitDefinition}. */
final class DefinitionParser {
    private static final List<Attribute> INHERITED_ATTRIBUTES =
            Attribute.listAttributes(attribute -> attribute.getScope() == Attribute.Scope.INHERITED);
    private static final List<Attribute> LIMIT_ATTRIBUTES =
            Attribute.listAttributes(attribute -> attribute.getScope() == Attribute.Scope.LIMIT);

    private static final Duration DEFAULT_MAX_PAUSE = Duration.ofHours(1);

    private DefinitionParser() {}

    /**
     * Merges the {@code declarations} of one limit. Declarations that set the same limit-scoped attribute must have
     * equal values.
     */
    static Declaration mergeDeclarations(String limitName, List<Declaration> declarations) {
        Map<Attribute, ConfigValue> mergedValues = new EnumMap<>(Attribute.class);
        for (Declaration declaration : declarations) {
            INHERITED_ATTRIBUTES.forEach(attribute -> mergedValues.computeIfAbsent(attribute, declaration::getValue));
            LIMIT_ATTRIBUTES.forEach(attribute -> {
                ConfigValue configValue = declaration.getValue(attribute);
                if (configValue == null) {
                    return;
                }
                ConfigValue firstValue = mergedValues.computeIfAbsent(attribute, ignoredAttribute -> configValue);
                if (!attribute.parseValue(firstValue).equals(attribute.parseValue(configValue))) {
                    throw configValue.createInvalidException(
                            "but " + firstValue.origin() + " is '" + firstValue.text() + "', and both are named '"
                                    + limitName + "'",
                            "Make them agree, set it in only one declaration, or give them different names");
                }
            });
        }
        return new Declaration(limitName, declarations.getFirst().origin(), mergedValues);
    }

    static LimitDefinition parseDefinition(Declaration declaration, OnStoreFailure defaultOnStoreFailure) {
        Algorithm declaredAlgorithm = declaration.parseValue(Attribute.ALGORITHM, Algorithm.class, Algorithm.DEFAULT);
        AdaptiveValidator.validateDeclaration(declaration, declaredAlgorithm);
        ConfigValue limitValue = declaredAlgorithm == Algorithm.ADAPTIVE
                ? requireNonNull(declaration.getValue(Attribute.ALGORITHM))
                : requireAttribute(declaration, Attribute.LIMIT, "100");
        Window window = resolveWindow(declaration, declaredAlgorithm);
        Algorithm algorithm = declaredAlgorithm != Algorithm.DEFAULT
                ? declaredAlgorithm
                : selectDefaultAlgorithm(declaration, window);
        ConfigValue zoneValue = declaration.getValue(Attribute.ZONE);
        CallerQuotaParameters quotaParameters =
                CallerQuotaParameters.of("", null, zoneValue == null ? null : Anchor.ofZone(zoneValue.parseZone()));
        ConfigValue burstValue = declaration.getValue(Attribute.BURST);
        if (burstValue != null && algorithm != Algorithm.TOKEN_BUCKET) {
            throw burstValue.createInvalidException(
                    "but only a token bucket has a burst", "Remove it, or use the token-bucket algorithm");
        }
        Mode mode = declaration.parseValue(Attribute.MODE, Mode.class, Mode.ENFORCE);
        String series = Quota.buildSeriesName(declaration.name(), algorithm, window);
        Quota quota = new Quota(
                        series,
                        algorithm,
                        declaration.parseValue(Attribute.LIMIT, Long.class, Quota.NO_MAX_LIMIT),
                        declaration.parseValue(Attribute.BURST, Long.class, 0L),
                        window,
                        mode,
                        quotaParameters)
                .validateRate(limitValue);
        Map<String, String> attributeOrigins = new LinkedHashMap<>();
        new EnumMap<>(declaration.values())
                .forEach((attribute, configValue) ->
                        attributeOrigins.put(attribute.toCamelCase(), configValue.origin()));
        Map<Attribute, ConfigValue> expressions = new EnumMap<>(Attribute.class);
        INHERITED_ATTRIBUTES.forEach(attribute -> expressions.computeIfAbsent(attribute, declaration::getValue));
        LimitDefinition definition = new LimitDefinition(
                quota,
                declaration.parseValue(Attribute.MIN_LIMIT, Long.class, 1L),
                resolveTiers(declaration, quota),
                resolveStore(declaration, algorithm),
                declaration.parseValue(Attribute.ON_STORE_FAILURE, OnStoreFailure.class, defaultOnStoreFailure),
                declaration.getValue(Attribute.NAMESPACE) == null
                        ? null
                        : declaration.parseValue(Attribute.NAMESPACE, String.class, ""),
                resolveLockout(declaration, algorithm),
                declaration.parseValue(Attribute.MAX_PAUSE, Duration.class, DEFAULT_MAX_PAUSE),
                isOutbound(declaration),
                declaration.parseValue(Attribute.SHOW_KEY, Boolean.class, false),
                resolvePrefetch(declaration, algorithm),
                resolveTolerance(declaration, algorithm),
                declaration.getValue(Attribute.THRESHOLDS, Threshold::parseList, List.of()),
                expressions,
                attributeOrigins);
        MeteringValidator.validateDeclaration(declaration, definition);
        return definition;
    }

    private static Map<String, Quota> resolveTiers(Declaration declaration, Quota quota) {
        Map<String, Quota> tiers = new TreeMap<>();
        declaration.tiers().forEach((tier, tierLimitValue) -> {
            String canonicalTier =
                    Names.canonicalizeName(Names.validateName(new ConfigValue(tier, tierLimitValue.origin())));
            tiers.put(
                    canonicalTier,
                    quota.withScaledLimit(
                                    tierLimitValue.parsePermits(0),
                                    quota.parameters().withTier(canonicalTier))
                            .validateRate(tierLimitValue));
        });
        return tiers;
    }

    /**
     * Selects the algorithm for a limit that declares none. An outbound limit prefers a sliding window, because a token
     * bucket can admit twice its limit within one window, which a provider would reject.
     */
    private static Algorithm selectDefaultAlgorithm(Declaration declaration, Window window) {
        if (window.isCalendar()) {
            return Algorithm.FIXED_WINDOW;
        }
        boolean needsTokenBucket = declaration.getValue(Attribute.BURST) != null
                || declaration.parseValue(Attribute.PREFETCH, Boolean.class, false);
        return isOutbound(declaration) && !needsTokenBucket ? Algorithm.SLIDING_WINDOW : Algorithm.TOKEN_BUCKET;
    }

    private static @Nullable StoreType resolveStore(Declaration declaration, Algorithm algorithm) {
        ConfigValue storeValue = declaration.getValue(Attribute.STORE);
        if (storeValue == null) {
            return algorithm == Algorithm.ADAPTIVE ? StoreType.MEMORY : null;
        }
        return storeValue.parseEnum(StoreType.class);
    }

    private static boolean isOutbound(Declaration declaration) {
        boolean hasHosts = !declaration.route().hosts().isEmpty();
        ConfigValue directionValue = declaration.getValue(Attribute.DIRECTION);
        if (directionValue == null) {
            return hasHosts;
        }
        boolean outbound = directionValue.parseEnum(Direction.class) == Direction.OUTBOUND;
        if (hasHosts && !outbound) {
            throw directionValue.createInvalidException(
                    "but a limit with hosts applies to outgoing calls", "Remove direction");
        }
        if (outbound && !hasHosts && !declaration.route().paths().isEmpty()) {
            throw directionValue.createInvalidException(
                    "but paths without hosts match incoming requests", "Add hosts, or remove paths or direction");
        }
        return outbound;
    }

    private static List<Duration> resolveLockout(Declaration declaration, Algorithm algorithm) {
        List<Duration> lockoutDurations =
                declaration.getValue(Attribute.LOCKOUT, DefinitionParser::parseLockoutDurations, List.of());
        if (!lockoutDurations.isEmpty() && Quota.isConcurrency(algorithm)) {
            throw requireNonNull(declaration.getValue(Attribute.LOCKOUT))
                    .createInvalidException(
                            "but a concurrency limit does not support lockouts",
                            "Remove it, or move it to a rate limit");
        }
        return lockoutDurations;
    }

    /**
     * Returns whether prefetch is enabled. Prefetch acquires permits in advance, so it cannot be combined with features
     * that depend on the acquisition time: sliding windows, concurrency limits, provider pauses and lockouts.
     */
    private static boolean resolvePrefetch(Declaration declaration, Algorithm algorithm) {
        ConfigValue prefetchValue = declaration.getValue(Attribute.PREFETCH);
        if (prefetchValue == null || !prefetchValue.parseBoolean()) {
            return false;
        }
        if (algorithm == Algorithm.SLIDING_WINDOW || Quota.isConcurrency(algorithm)) {
            throw prefetchValue.createInvalidException(
                    "but the algorithm is " + Names.formatEnum(algorithm),
                    "Remove it, or use a token bucket or a fixed window");
        }
        if (!declaration.route().hosts().isEmpty()) {
            throw prefetchValue.createInvalidException(
                    "but the limit has hosts, and prefetched permits would bypass a provider's pause", "Remove it");
        }
        if (!resolveLockout(declaration, algorithm).isEmpty()) {
            throw prefetchValue.createInvalidException(
                    "but the limit has a lockout, which prefetched permits would bypass", "Remove prefetch or lockout");
        }
        return true;
    }

    /** Returns the tolerance, which cannot be combined with a feature that needs the store's decision for every call. */
    private static Percentage resolveTolerance(Declaration declaration, Algorithm algorithm) {
        Percentage tolerance = declaration.parseValue(Attribute.TOLERANCE, Percentage.class, Percentage.ZERO);
        if (tolerance.isZero()) {
            return tolerance;
        }
        ConfigValue toleranceValue = requireNonNull(declaration.getValue(Attribute.TOLERANCE));
        if (Quota.isConcurrency(algorithm)) {
            throw toleranceValue.createInvalidException(
                    "but a concurrency limit is always checked in its store", "Remove it, or use a rate algorithm");
        }
        if (isOutbound(declaration)) {
            throw toleranceValue.createInvalidException(
                    "but the limit is outbound, and the provider would reject calls above its quota", "Remove it");
        }
        if (!resolveLockout(declaration, algorithm).isEmpty()) {
            throw toleranceValue.createInvalidException(
                    "but the limit has a lockout, which locally decided calls would bypass",
                    "Remove tolerance or lockout");
        }
        if (resolvePrefetch(declaration, algorithm)) {
            throw toleranceValue.createInvalidException(
                    "but the limit also has prefetch, which is an alternative to tolerance",
                    "Remove tolerance or prefetch");
        }
        return tolerance;
    }

    static List<Duration> parseLockoutDurations(ConfigValue lockoutValue) {
        return lockoutValue.text().equalsIgnoreCase("none") ? List.of() : lockoutValue.parseWindows();
    }

    private static Window resolveWindow(Declaration declaration, Algorithm algorithm) {
        ConfigValue configValue = declaration.getValue(Attribute.WINDOW);
        if (Quota.isConcurrency(algorithm) && configValue != null) {
            throw configValue.createInvalidException(
                    "but a concurrency limit has no window", "Remove it: a permit is released when its call completes");
        }
        Window window = Quota.isConcurrency(algorithm)
                ? Window.NONE
                : Window.parse(requireAttribute(declaration, Attribute.WINDOW, "1m"));
        if (window.isCalendar() && algorithm != Algorithm.DEFAULT && algorithm != Algorithm.FIXED_WINDOW) {
            throw requireNonNull(declaration.getValue(Attribute.ALGORITHM))
                    .createInvalidException(
                            "but a calendar window is a fixed window",
                            "Remove the algorithm, or give a duration such as 30d");
        }
        for (Attribute attribute : List.of(Attribute.ZONE, Attribute.ANCHOR)) {
            ConfigValue calendarValue = declaration.getValue(attribute);
            if (calendarValue != null && !window.isRecurringCalendar()) {
                throw calendarValue.createInvalidException(
                        "but the window is not a calendar window",
                        "Remove it, or set window to day, week, month or year");
            }
        }
        return window;
    }

    private static ConfigValue requireAttribute(Declaration declaration, Attribute attribute, String exampleValue) {
        ConfigValue configValue = declaration.getValue(attribute);
        if (configValue == null) {
            String attributeName = attribute.toCamelCase();
            throw new InvalidLimitException(
                    declaration.origin(),
                    "has no " + attributeName,
                    "Set " + attributeName + " in the annotation, or ratelimit.limits." + declaration.name() + "."
                            + attributeName + "=" + exampleValue
                            + ". If this entry should override an annotation, check its name");
        }
        return configValue;
    }
}
