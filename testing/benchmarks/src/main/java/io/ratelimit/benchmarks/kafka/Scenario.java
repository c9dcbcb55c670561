package io.ratelimit.benchmarks.kafka;

/** The parameters of one run: the limiter that the consumers use, their shared limit, and the injected fault. */
enum Scenario {
    STEADY("starter", 120, 1, Fault.NONE, "local"),
    RESILIENCE4J("resilience4j", 120, 1, Fault.NONE, "local"),
    BUCKET4J("bucket4j", 120, 1, Fault.NONE, "local"),
    LONG_WAIT("starter", 4000, 15, Fault.NONE, "local"),
    KILL("starter", 4000, 15, Fault.KILL_CONSUMER, "local"),
    OUTAGE_LOCAL("starter", 400, 1, Fault.STOP_REDIS, "local"),
    OUTAGE_DENY("starter", 400, 1, Fault.STOP_REDIS, "deny"),
    OUTAGE_ALLOW("starter", 400, 1, Fault.STOP_REDIS, "allow");

    enum Fault {
        NONE,
        KILL_CONSUMER,
        STOP_REDIS
    }

    static final int CONSUMER_COUNT = 3;
    static final int PARTITION_COUNT = 6;
    static final int RECORD_COUNT = 20_000;

    final String limiterName;
    final int limit;
    final int windowSeconds;
    final Fault fault;
    final String failurePolicy;

    Scenario(String limiterName, int limit, int windowSeconds, Fault fault, String failurePolicy) {
        this.limiterName = limiterName;
        this.limit = limit;
        this.windowSeconds = windowSeconds;
        this.fault = fault;
        this.failurePolicy = failurePolicy;
    }
}
