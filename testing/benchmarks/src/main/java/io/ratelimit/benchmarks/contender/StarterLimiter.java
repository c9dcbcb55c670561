package io.ratelimit.benchmarks.contender;

import static java.util.Objects.requireNonNull;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.RateLimiter;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import io.ratelimit.internal.store.BucketStore;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.util.Assert;

/**
 * The contender for this starter. Depending on the workload, it calls an annotated bean, the {@link RateLimiter} or the
 * HTTP client interceptor.
 */
public final class StarterLimiter implements Limiter {
    private final StarterApp app;
    private final RateLimiter limiter;
    private final BenchmarkService service;

    public StarterLimiter(Workload workload, int redisPort) throws IOException {
        SpringApplicationBuilder builder = ApplicationBuilders.createBuilder(BaseConfiguration.class)
                .sources(AnnotatedServices.selectServiceClass(workload));
        app = new StarterApp(
                workload.hasOption(WorkloadOption.ON_REDIS) ? builder.sources(RedisConfiguration.class) : builder,
                workload,
                redisPort);
        limiter = app.context.getBean(RateLimiter.class);
        BenchmarkService bean = app.context.getBean(BenchmarkService.class);
        if (workload.hasOption(WorkloadOption.PROGRAMMATIC)) {
            service = key -> limiter.tryAcquire(StarterApp.LIMIT_NAME, key).allowed();
        } else if (workload.hasOption(WorkloadOption.OUTBOUND)) {
            service = new OutboundService(
                    app.context.getBean(RateLimitInterceptor.class), workload.hasOption(WorkloadOption.OTHER_HOST));
        } else if (bean instanceof AnnotatedServices.AsyncService asyncService) {
            service = workload.hasOption(WorkloadOption.MONO)
                    ? key -> requireNonNull(asyncService.callMono(key).block())
                    : key -> asyncService.callFuture(key).join();
        } else {
            service = bean;
        }
    }

    @Override
    public boolean tryAcquire(String key) {
        try {
            return service.call(key);
        } catch (RateLimitExceededException rejection) {
            return false;
        } catch (CompletionException e) {
            Assert.isInstanceOf(RateLimitExceededException.class, e.getCause());
            return false;
        }
    }

    @Override
    public CompletableFuture<Boolean> tryAcquireAsync(String key) {
        return limiter.tryAcquireAsync(StarterApp.LIMIT_NAME, key, 1).thenApply(Decision::allowed);
    }

    public long getRemaining(String key) {
        return limiter.peek(StarterApp.LIMIT_NAME, key).remaining();
    }

    public boolean isDegraded() {
        return app.context.getBean(BucketStore.class).getStatus().degraded();
    }

    @Override
    public void verifyNoStoreFailures() {
        app.verifyNoStoreFailures();
    }

    @Override
    public void close() {
        app.close();
    }

    @ImportAutoConfiguration({AopAutoConfiguration.class, RateLimitAutoConfiguration.class})
    static class BaseConfiguration {}

    @ImportAutoConfiguration(DataRedisAutoConfiguration.class)
    static class RedisConfiguration {}
}
