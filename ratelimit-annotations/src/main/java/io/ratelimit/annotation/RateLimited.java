package io.ratelimit.annotation;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Repeatable;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Limits how often a method of a Spring bean can be called. A call that exceeds the limit is rejected with
 * {@code RateLimitExceededException}, which is a 429 response over HTTP.
 *
 * <p>Put the annotation on a method, a class, an interface or a superclass, or use it as a meta-annotation. On a type,
 * the annotation declares one limit that all public methods share. On a controller, that limit covers only the handler
 * methods. The annotations on a method apply in addition to the annotations on its class.
 *
 * <p>An omitted attribute is unset, so another declaration of the same limit can set it. Each property under
 * {@code ratelimit.limits.<name>} overrides the corresponding attribute. String attributes accept
 * {@code ${placeholders}}.
 */
@Documented
@Repeatable(RateLimited.List.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.TYPE})
public @interface RateLimited {

    /** The default value of the numeric attributes, which means that the attribute is not set. */
    long UNSET = Long.MIN_VALUE;

    /**
     * The name of the limit. Annotations with the same name share buckets. By default, the name is derived from the
     * class name and the method name, such as {@code order-controller-orders}.
     */
    String name() default "";

    /** The number of permits per {@link #window}. A value of 0 rejects every call. */
    long limit() default UNSET;

    /**
     * A SpEL expression that returns the limit for an individual caller, typically from the application's own data. If
     * the result is null, the limit of the caller's {@link #tier} applies, or otherwise {@link #limit}.
     */
    String limitFrom() default "";

    /**
     * The period that {@link #limit} applies to. The value is either a duration with a unit, such as {@code 500ms},
     * {@code 1m}, {@code PT1H} or {@code 1d}, or a calendar period: {@code day}, {@code week}, {@code month} or
     * {@code year}.
     */
    String window() default "";

    /** The time zone of a calendar window, such as {@code Europe/Paris}. The default is UTC. */
    String zone() default "";

    /**
     * A SpEL expression that sets when a caller's calendar periods start. The result can be a date, a date and time, a
     * time zone, or a day of the month.
     */
    String anchor() default "";

    /**
     * The algorithm that replenishes permits. The default is a token bucket, or a fixed window for a calendar period.
     */
    Algorithm algorithm() default Algorithm.DEFAULT;

    /**
     * The maximum number of permits that a bucket holds. Only a token bucket has this attribute. The default is the
     * value of {@link #limit}.
     */
    long burst() default UNSET;

    /**
     * A SpEL expression for the key that selects the bucket of a call. The default on a controller is {@code caller},
     * which is the authenticated user or otherwise the client's IP address. The default on other beans is {@code all},
     * which selects one global bucket.
     */
    String key() default "";

    /** A SpEL expression that must be true for the limit to apply to a call. By default, the limit always applies. */
    String condition() default "";

    /**
     * A SpEL expression for the number of permits that a call acquires. The default is 1. A call with a cost of 0
     * acquires no permits.
     */
    String cost() default "";

    /**
     * A SpEL expression for the actual cost of a call. The expression is evaluated when the call completes, and can
     * read {@code #result} and {@code #exception}. The difference from {@link #cost} is then charged or refunded.
     */
    String actualCost() default "";

    /**
     * How long a call may wait for its permits, such as {@code 2s}. A call that cannot acquire its permits within that
     * time is rejected immediately. By default, a call does not wait.
     */
    String maxWait() default "";

    /**
     * Whether HTTP responses report this limit in their quota headers: {@code "true"} or {@code "false"}. The default
     * is true on a controller, and false on other beans.
     */
    String headers() default "";

    /**
     * The store that holds the limit's buckets: {@code memory}, {@code redis}, {@code jdbc} or {@code custom}. The
     * default is the value of {@code ratelimit.store}.
     */
    String store() default "";

    /**
     * How calls are handled while the store is unavailable. The default is the value of
     * {@code ratelimit.on-store-failure}.
     */
    OnStoreFailure onStoreFailure() default OnStoreFailure.DEFAULT;

    /**
     * A SpEL expression that selects the caller's tier from {@code ratelimit.limits.<name>.tiers}. If the tier is
     * unknown or null, {@link #limit} applies.
     */
    String tier() default "";

    /**
     * A SpEL expression that determines whether a call counts against the limit. The expression is evaluated when the
     * call completes, and can read {@code #result} and {@code #exception}. If it is false, the call's permits are
     * refunded. By default, every call counts.
     */
    String countWhen() default "";

    /**
     * A SpEL expression that determines whether a call resets its bucket. The expression is evaluated when the call
     * completes, and can read {@code #result} and {@code #exception}. If it is true, the bucket is refilled and the
     * sequence of {@link #lockout} durations restarts.
     */
    String resetWhen() default "";

    /**
     * How long a key is locked out after it exhausts its bucket, such as {@code "1m, 15m, 1d"}. Each successive lockout
     * uses the next duration in the list, and the last duration repeats. By default, keys are not locked out.
     */
    String[] lockout() default {};

    /**
     * The maximum duration of a pause that {@code RateLimitRequest.pause} or a provider's response starts. The default
     * is one hour.
     */
    String maxPause() default "";

    /**
     * The namespace in which the limit shares its buckets with other applications. Applications that use the same
     * store, limit name and namespace share the limit's buckets.
     */
    String namespace() default "";

    /**
     * Whether the console shows callers' keys in addition to their bucket ids. If true, the keys are sent outside the
     * application instance, so they must not be confidential.
     */
    boolean showKey() default false;

    /**
     * Whether an instance may reserve permits for a hot key in advance, and then admit calls without a round trip to
     * the store.
     */
    boolean prefetch() default false;

    /**
     * A SpEL expression for a call's priority under an adaptive or a concurrency limit. The result is an integer, and
     * the default is 0. If the limit is full, a call with a higher priority goes first.
     */
    String priority() default "";

    /**
     * A SpEL expression for a call's tenant under an adaptive or a concurrency limit. If the limit is full, the tenants
     * of one priority get fair shares of its permits.
     */
    String shareBy() default "";

    /**
     * The name of a method of the same bean that is invoked instead of the limited method when a call is rejected. The
     * fallback method must have the same parameters and return type, and can declare a
     * {@code RateLimitExceededException} as an additional last parameter.
     */
    String fallbackMethod() default "";

    /** Whether the limit is enforced, only monitored, or disabled. The default is {@link Mode#ENFORCE}. */
    Mode mode() default Mode.DEFAULT;

    /** The container annotation for repeated {@link RateLimited} annotations. */
    @Documented
    @Retention(RetentionPolicy.RUNTIME)
    @Target({ElementType.METHOD, ElementType.TYPE})
    @interface List {

        /** The repeated annotations. A call proceeds only if all of their limits admit it. */
        RateLimited[] value();
    }
}
