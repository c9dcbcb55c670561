package io.ratelimit.benchmarks.plan;

/** An implementation to measure. Each contender runs in its own JVM. */
public enum Contender {
    STARTER("this starter"),
    /** This starter without the feature whose overhead is measured. See {@link Workload#toBaseline()}. */
    BASELINE("this starter (baseline)"),
    /** This starter, built from another checkout. */
    OTHER_BUILD("other build"),
    /** An application without a limiter. Over HTTP, it sends three constant quota headers. */
    NO_LIMITER("no limiter"),
    RESILIENCE4J("Resilience4j"),
    BUCKET4J("Bucket4j"),
    BUCKET4J_BATCHING("Bucket4j batching"),
    /** Bucket4j with its delaying optimization, which can exceed the limit. */
    BUCKET4J_DELAYING("Bucket4j delaying"),
    BUCKET4J_POSTGRES("Bucket4j on PostgreSQL"),
    /** One hand-written SQL upsert per check. */
    UPSERT("SQL upsert"),
    /** A single {@code INCR} with no expiry, which is the minimum cost of a shared counter. */
    INCR("single INCR"),
    /** A typical hand-written Lua script, executed through {@code StringRedisTemplate}. */
    INCR_SCRIPT("INCR script"),
    GATEWAY("Gateway"),
    REDISSON("Redisson");

    private final String label;

    Contender(String label) {
        this.label = label;
    }

    public String getLabel() {
        return label;
    }
}
