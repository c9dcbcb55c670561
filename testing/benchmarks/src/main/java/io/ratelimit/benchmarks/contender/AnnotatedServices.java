package io.ratelimit.benchmarks.contender;

import static io.ratelimit.benchmarks.contender.StarterApp.LIMIT_NAME;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.springframework.stereotype.Component;
import reactor.core.publisher.Mono;

/** The annotated beans under test: one for each {@link WorkloadOption} that requires a different annotated method. */
final class AnnotatedServices {
    private static final Map<WorkloadOption, Class<? extends BenchmarkService>> SERVICE_BY_OPTION = Map.of(
            WorkloadOption.STACKED,
            StackedLimitsService.class,
            WorkloadOption.EXPRESSIONS,
            ExpressionService.class,
            WorkloadOption.TIER,
            TieredService.class,
            WorkloadOption.COUNT_WHEN,
            CountWhenService.class,
            WorkloadOption.FALLBACK,
            FallbackService.class,
            WorkloadOption.MONO,
            AsyncService.class,
            WorkloadOption.FUTURE,
            AsyncService.class);

    private AnnotatedServices() {}

    static Class<? extends BenchmarkService> selectServiceClass(Workload workload) {
        for (WorkloadOption option : workload.options()) {
            if (SERVICE_BY_OPTION.containsKey(option)) {
                return SERVICE_BY_OPTION.get(option);
            }
        }
        return workload.keyCount() == 1 && !workload.hasOption(WorkloadOption.PROGRAMMATIC)
                ? GlobalBucketService.class
                : KeyedService.class;
    }

    static class KeyedService implements BenchmarkService {
        @Override
        @RateLimited(name = LIMIT_NAME, key = "#customer")
        public boolean call(String customer) {
            return true;
        }
    }

    static class GlobalBucketService implements BenchmarkService {
        @Override
        @RateLimited(name = LIMIT_NAME)
        public boolean call(String customer) {
            return true;
        }
    }

    static class StackedLimitsService implements BenchmarkService {
        @Override
        @RateLimited(name = LIMIT_NAME, key = "#customer")
        @RateLimited(name = "second", key = "#customer")
        @RateLimited(name = "third", key = "#customer")
        public boolean call(String customer) {
            return true;
        }
    }

    static class ExpressionService implements BenchmarkService {
        @Override
        @RateLimited(
                name = LIMIT_NAME,
                key = "{#customer, 'eu'}",
                condition = "#customer.length() > 3",
                cost = "#customer.startsWith('bulk') ? 10 : 1")
        public boolean call(String customer) {
            return true;
        }
    }

    @Component("plans")
    public static class TieredService implements BenchmarkService {
        public String of(String customer) {
            return "pro";
        }

        @Override
        @RateLimited(name = LIMIT_NAME, key = "#customer", tier = "@plans.of(#customer)")
        public boolean call(String customer) {
            return true;
        }
    }

    static class CountWhenService implements BenchmarkService {
        @Override
        @RateLimited(name = LIMIT_NAME, key = "#customer", countWhen = "#exception != null")
        public boolean call(String customer) {
            return true;
        }
    }

    static class FallbackService implements BenchmarkService {
        @Override
        @RateLimited(name = LIMIT_NAME, key = "#customer", fallbackMethod = "handleRejection")
        public boolean call(String customer) {
            return true;
        }

        boolean handleRejection(String customer) {
            return false;
        }
    }

    static class AsyncService extends KeyedService {
        @RateLimited(name = LIMIT_NAME, key = "#customer")
        public Mono<Boolean> callMono(String customer) {
            return Mono.just(true);
        }

        @RateLimited(name = LIMIT_NAME, key = "#customer")
        public CompletableFuture<Boolean> callFuture(String customer) {
            return CompletableFuture.completedFuture(true);
        }
    }
}
