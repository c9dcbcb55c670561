package io.ratelimit.benchmarks.contender;

import io.github.resilience4j.bulkhead.annotation.Bulkhead;
import io.github.resilience4j.ratelimiter.RequestNotPermitted;
import io.github.resilience4j.ratelimiter.annotation.RateLimiter;
import io.github.resilience4j.springboot3.bulkhead.autoconfigure.BulkheadAutoConfiguration;
import io.github.resilience4j.springboot3.ratelimiter.autoconfigure.RateLimiterAutoConfiguration;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.util.Map;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * Calls a bean that has a Resilience4j annotation. The annotation's {@code name} is a SpEL expression, so each key has
 * its own limiter.
 */
final class Resilience4jLimiter implements Limiter {

    private static final String PROPERTY_PREFIX = "resilience4j.ratelimiter.configs.default.";

    private final ConfigurableApplicationContext context;
    private final BenchmarkService service;

    Resilience4jLimiter(Workload workload) {
        Class<?> serviceClass = workload.keyCount() == 1 ? GlobalBucketService.class : KeyedService.class;
        context = ApplicationBuilders.createBuilder(
                        workload.hasOption(WorkloadOption.CONCURRENT) ? KeyedBulkheadService.class : serviceClass)
                .properties("resilience4j.bulkhead.configs.default.max-concurrent-calls=" + workload.limit())
                .properties(Map.<String, Object>of(
                        PROPERTY_PREFIX + "limit-for-period", workload.limit(),
                        PROPERTY_PREFIX + "limit-refresh-period",
                                workload.window().toString(),
                        PROPERTY_PREFIX + "timeout-duration", "0s"))
                .run();
        service = context.getBean(BenchmarkService.class);
    }

    @Override
    public boolean tryAcquire(String key) {
        try {
            return service.call(key);
        } catch (RequestNotPermitted rejection) {
            return false;
        }
    }

    @Override
    public void close() {
        context.close();
    }

    @ImportAutoConfiguration({AopAutoConfiguration.class, RateLimiterAutoConfiguration.class})
    static class KeyedService implements BenchmarkService {
        @Override
        @RateLimiter(name = "#customer")
        public boolean call(String customer) {
            return true;
        }
    }

    @ImportAutoConfiguration({AopAutoConfiguration.class, RateLimiterAutoConfiguration.class})
    static class GlobalBucketService implements BenchmarkService {
        @Override
        @RateLimiter(name = "calls")
        public boolean call(String customer) {
            return true;
        }
    }

    @ImportAutoConfiguration({AopAutoConfiguration.class, BulkheadAutoConfiguration.class})
    static class KeyedBulkheadService implements BenchmarkService {
        @Override
        @Bulkhead(name = "#customer")
        public boolean call(String customer) {
            return true;
        }
    }
}
