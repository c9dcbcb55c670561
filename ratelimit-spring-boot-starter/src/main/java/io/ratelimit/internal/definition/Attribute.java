package io.ratelimit.internal.definition;

import static io.ratelimit.internal.definition.Attribute.Phase.AFTER_CALL;
import static io.ratelimit.internal.definition.Attribute.Phase.BEFORE_CALL;
import static io.ratelimit.internal.definition.Attribute.Target.CODE;
import static io.ratelimit.internal.definition.Attribute.Target.HOST;
import static io.ratelimit.internal.definition.Attribute.Target.METHOD;
import static io.ratelimit.internal.definition.Attribute.Target.PATH;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.config.Percentage;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.Window;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.springframework.core.Conventions;

/**
 * The table of a limit's single-valued attributes. Annotations and configuration are both read through this table, and
 * every subset of the attributes is derived from it.
 */
public enum Attribute {
    LIMIT(value -> value.parsePermits(0)),
    MIN_LIMIT(value -> value.parsePermits(1)),
    LIMIT_FROM(Scope.INHERITED, BEFORE_CALL, ResultType.PERMITS, METHOD, PATH, HOST, CODE),
    WINDOW(Window::parse),
    ZONE(ConfigValue::parseZone),
    ANCHOR(Scope.INHERITED, BEFORE_CALL, ResultType.ANCHOR, METHOD, PATH, HOST, CODE),
    ALGORITHM(value -> value.parseEnum(Algorithm.class)),
    BURST(value -> value.parsePermits(1)),
    MODE(value -> value.parseEnum(Mode.class)),
    STORE(value -> value.parseEnum(StoreType.class)),
    ON_STORE_FAILURE(value -> value.parseEnum(OnStoreFailure.class)),
    NAMESPACE(Names::validateName),
    DIRECTION(value -> value.parseEnum(Direction.class)),
    LOCKOUT(DefinitionParser::parseLockoutDurations),
    MAX_PAUSE(ConfigValue::parseDuration),
    SHOW_KEY(ConfigValue::parseBoolean),
    PREFETCH(ConfigValue::parseBoolean),
    TOLERANCE(value -> Percentage.parse(value, 50)),
    THRESHOLDS(Threshold::parseList),
    KEY(Scope.BINDING, BEFORE_CALL, ResultType.TEXT, METHOD, PATH, HOST, CODE),
    CONDITION(Scope.BINDING, BEFORE_CALL, ResultType.BOOLEAN, METHOD, PATH, HOST),
    COST(Scope.BINDING, BEFORE_CALL, ResultType.COST, METHOD, PATH, HOST),
    ACTUAL_COST(Scope.BINDING, AFTER_CALL, ResultType.PERMITS, METHOD, PATH, HOST),
    MAX_WAIT(ConfigValue::parseDuration, EnumSet.of(METHOD, PATH, HOST)),
    PRIORITY(Scope.BINDING, BEFORE_CALL, ResultType.INTEGER, METHOD, PATH, HOST),
    SHARE_BY(Scope.BINDING, BEFORE_CALL, ResultType.TEXT, METHOD, PATH, HOST),
    HEADERS(ConfigValue::parseBoolean, EnumSet.of(METHOD, PATH)),
    TIER(Scope.BINDING, BEFORE_CALL, ResultType.TEXT, METHOD, PATH, HOST, CODE),
    COUNT_WHEN(Scope.BINDING, AFTER_CALL, ResultType.BOOLEAN, METHOD, PATH, HOST),
    RESET_WHEN(Scope.BINDING, AFTER_CALL, ResultType.BOOLEAN, METHOD, PATH, HOST),
    FALLBACK_METHOD(ConfigValue::text, EnumSet.of(METHOD)),
    STAGE(ConfigValue::text, EnumSet.of(PATH));

    /** The element to which an attribute belongs. */
    public enum Scope {
        /** The named limit. All declarations with that name must agree on the value. */
        LIMIT,
        /**
         * One binding. A binding that does not set the attribute inherits it from the first declaration of the limit
         * that sets it.
         */
        INHERITED,
        /** One binding: a method, a set of paths or a set of hosts. */
        BINDING
    }

    /** The time at which an attribute's value is computed. */
    public enum Phase {
        /** The value is a literal that is parsed at startup. */
        STARTUP,
        /** The value is an expression that is evaluated before admission. */
        BEFORE_CALL,
        /** The value is an expression that is evaluated when the call completes. */
        AFTER_CALL
    }

    /** The required type of an expression's result. */
    public enum ResultType {
        TEXT,
        BOOLEAN,
        INTEGER,
        /** A number of permits that is not null. */
        COST,
        /** A number of permits, or null. */
        PERMITS,
        ANCHOR
    }

    /** The targets to which a limit can be bound. {@code CODE} means that only {@code RateLimiter} checks the limit. */
    public enum Target {
        METHOD,
        PATH,
        HOST,
        CODE
    }

    private final Scope scope;
    private final Phase phase;
    private final ResultType resultType;

    @SuppressWarnings("ImmutableEnumChecker") // Every parser is stateless.
    private final Function<ConfigValue, Object> parser;

    @SuppressWarnings("ImmutableEnumChecker") // The set is an unmodifiable copy.
    private final Set<Target> targets;

    /** Declares a literal that belongs to the named limit. */
    Attribute(Function<ConfigValue, Object> parser) {
        this(Scope.LIMIT, Phase.STARTUP, ResultType.TEXT, parser, EnumSet.allOf(Target.class));
    }

    /** Declares a literal that belongs to one binding. */
    Attribute(Function<ConfigValue, Object> parser, Set<Target> targets) {
        this(Scope.BINDING, Phase.STARTUP, ResultType.TEXT, parser, targets);
    }

    /** Declares a SpEL expression. */
    Attribute(Scope scope, Phase phase, ResultType resultType, Target... targets) {
        this(scope, phase, resultType, ConfigValue::text, Set.of(targets));
    }

    Attribute(
            Scope scope,
            Phase phase,
            ResultType resultType,
            Function<ConfigValue, Object> parser,
            Set<Target> targets) {
        this.scope = scope;
        this.phase = phase;
        this.resultType = resultType;
        this.parser = parser;
        this.targets = Set.copyOf(targets);
    }

    /** Returns the attributes that {@code filter} accepts, in the order of the table. */
    public static List<Attribute> listAttributes(Predicate<Attribute> filter) {
        return Stream.of(values()).filter(filter).toList();
    }

    public Scope getScope() {
        return scope;
    }

    /** Returns the required result type. The value is meaningful only if {@link #isExpression} is true. */
    public ResultType getResultType() {
        return resultType;
    }

    public boolean isExpression() {
        return phase != Phase.STARTUP;
    }

    public boolean isEvaluatedAfterCall() {
        return phase == AFTER_CALL;
    }

    public boolean isValidOn(Target target) {
        return targets.contains(target);
    }

    /** Parses a literal. An expression is returned as text. */
    Object parseValue(ConfigValue value) {
        return parser.apply(value);
    }

    /** Returns the attribute's name in the annotation, such as {@code maxWait}. */
    public String toCamelCase() {
        return Conventions.attributeNameToPropertyName(Names.formatEnum(this));
    }
}
