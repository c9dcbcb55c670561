package io.ratelimit.benchmarks.contender;

import static java.util.Objects.requireNonNull;

import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import io.ratelimit.RateLimitListener;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.util.Assert;

/**
 * An application that uses the starter. It configures only the limit, the store and the workload's options, and leaves
 * all other properties at their defaults.
 */
final class StarterApp implements AutoCloseable {
    static final String LIMIT_NAME = "calls";

    final ConfigurableApplicationContext context;

    private final Deque<AutoCloseable> servers = new ArrayDeque<>();
    private final CompletableFuture<Void> closeSignal = new CompletableFuture<>();

    StarterApp(SpringApplicationBuilder builder, Workload workload, int redisPort) {
        for (String limitName : workload.hasOption(WorkloadOption.STACKED)
                ? List.of(LIMIT_NAME, "second", "third")
                : List.of(LIMIT_NAME)) {
            configureLimit(builder, limitName, workload);
        }
        builder.properties(
                "ratelimit.store=" + (workload.hasOption(WorkloadOption.ON_REDIS) ? "redis" : "memory"),
                (workload.hasOption(WorkloadOption.CLUSTER)
                                ? "spring.data.redis.cluster.nodes="
                                : "spring.data.redis.url=redis://")
                        + "127.0.0.1:" + redisPort);
        if (workload.hasOption(WorkloadOption.JEDIS)) {
            builder.properties("spring.data.redis.client-type=jedis");
        }
        if (workload.hasOption(WorkloadOption.ON_POSTGRES)) {
            SharedDatabase database = new SharedDatabase();
            servers.push(database);
            builder.properties("ratelimit.store=jdbc", "ratelimit.jdbc.initialize-schema=always");
            builder.initializers(startingContext ->
                    startingContext.getBeanFactory().registerSingleton("dataSource", database.dataSource));
        }
        if (workload.hasOption(WorkloadOption.OUTBOUND)) {
            builder.properties("ratelimit.limits." + LIMIT_NAME + ".hosts=api.provider.example,*.eu.provider.example");
        }
        if (workload.hasOption(WorkloadOption.TIER)) {
            builder.properties("ratelimit.limits." + LIMIT_NAME + ".tiers.pro=" + workload.limit());
        }
        // These workloads hold more buckets than the default memory budget allows in a worker's heap.
        if (workload.keyCount() == 1_000_000 || workload.style() == Workload.Style.BACKLOG) {
            builder.properties("ratelimit.memory.max-keys=2000000");
        }
        if (workload.hasOption(WorkloadOption.CONSOLE)) {
            builder.properties("management.endpoints.web.exposure.include=ratelimits-console");
        }
        if (workload.hasOption(WorkloadOption.METRICS)) {
            builder.properties("management.endpoints.web.exposure.include=ratelimits");
            builder.initializers(startingContext -> startingContext
                    .getBeanFactory()
                    .registerSingleton("registry", new PrometheusMeterRegistry(PrometheusConfig.DEFAULT)));
        }
        if (workload.hasOption(WorkloadOption.NO_OP_LISTENER) || workload.hasOption(WorkloadOption.BLOCKED_LISTENER)) {
            RateLimitListener listener =
                    workload.hasOption(WorkloadOption.BLOCKED_LISTENER) ? event -> closeSignal.join() : event -> {};
            builder.initializers(
                    startingContext -> startingContext.getBeanFactory().registerSingleton("listener", listener));
        }
        context = builder.run();
        Assert.state(
                workload.hasOption(WorkloadOption.CONSOLE) == context.containsBean("io.ratelimit.trafficAggregator"),
                "The bean io.ratelimit.figures must exist if and only if the workload has the CONSOLE option");
        if (workload.hasOption(WorkloadOption.ONE_OVERRIDE) || workload.hasOption(WorkloadOption.MANY_OVERRIDES)) {
            createOverrides(
                    workload.hasOption(WorkloadOption.ONE_OVERRIDE) ? 1 : PolicyService.MAX_POLICIES, workload.limit());
        }
    }

    private static void configureLimit(SpringApplicationBuilder builder, String limitName, Workload workload) {
        String prefix = "ratelimit.limits." + limitName;
        builder.properties(prefix + ".limit=" + workload.limit());
        if (workload.hasOption(WorkloadOption.ADAPTIVE)) {
            builder.properties(
                    prefix + ".algorithm=adaptive",
                    prefix + ".key=all",
                    prefix + ".share-by=#p0",
                    prefix + ".max-wait=250ms");
        } else if (workload.hasOption(WorkloadOption.CONCURRENT)) {
            builder.properties(prefix + ".algorithm=concurrency");
        } else {
            builder.properties(
                    prefix + ".window=" + (workload.hasOption(WorkloadOption.MONTHLY) ? "month" : workload.window()),
                    prefix + ".algorithm=" + workload.algorithm());
        }
        if (workload.hasOption(WorkloadOption.LIMIT_FROM)) {
            builder.properties(prefix + ".limit-from=#key.length() + " + workload.limit());
        }
        if (workload.hasOption(WorkloadOption.LOCKOUT)) {
            builder.properties(prefix + ".lockout=1m,1h");
        }
        if (workload.hasOption(WorkloadOption.PREFETCH)) {
            builder.properties(prefix + ".prefetch=true");
        }
        if (workload.hasOption(WorkloadOption.TOLERANCE)) {
            builder.properties(prefix + ".tolerance=1%");
        }
        if (workload.hasOption(WorkloadOption.SETTLED)) {
            builder.properties(prefix + ".cost=10", prefix + ".actual-cost=7");
        }
    }

    /** Creates an override for every tenth key, so that the workload has keys with and without an override. */
    private void createOverrides(int overrideCount, int permits) {
        Limit limit = getLimit();
        PolicyInput overrideInput = PolicyInput.of(Map.of("limit", String.valueOf(permits + 1)));
        for (int i = 0; i < overrideCount; i++) {
            PolicyScope scope = PolicyScope.of(limit.computeBucketId(Limiter.formatKey(10 * i), false));
            context.getBean(PolicyService.class)
                    .upsertPolicy(
                            Actor.of("benchmark", CallContext.NONE, null),
                            true,
                            drafts -> drafts.createOverride(limit, scope, overrideInput));
        }
    }

    Limit getLimit() {
        return requireNonNull(context.getBean(LimitRegistry.class).findLimit(LIMIT_NAME));
    }

    /** Throws an exception if a failure policy, instead of the store, has decided any call. */
    void verifyNoStoreFailures() {
        LimitStatistics statistics = getLimit().getStatistics();
        Assert.state(
                statistics.storeErrorCount.sum() == 0 && statistics.unavailableCount.sum() == 0,
                () -> "The failure policy decided some checks: storeErrorCount=%s unavailableCount=%s"
                        .formatted(statistics.storeErrorCount, statistics.unavailableCount));
    }

    @Override
    public void close() {
        closeSignal.complete(null);
        context.close();
        try {
            for (AutoCloseable server : servers) {
                server.close();
            }
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }
}
