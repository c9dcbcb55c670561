package io.ratelimit.internal.telemetry.metrics;

import static org.assertj.core.api.Assertions.assertThat;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import io.micrometer.tracing.test.simple.SimpleTracer;
import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.telemetry.health.RateLimitHealthIndicator;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.assertj.core.api.InstanceOfAssertFactories;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.Status;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

/** Tests metrics, tracing and the health indicator. */
class ObservabilityTest {
    private final PrometheusMeterRegistry registry = new PrometheusMeterRegistry(PrometheusConfig.DEFAULT);
    private final ApplicationContextRunner runner = Contexts.createRunner()
            .withBean(MeterRegistry.class, () -> registry)
            .withPropertyValues("ratelimit.limits.api.limit=4", "ratelimit.limits.api.window=1h");

    private List<String> scrapeSeries() {
        return registry.scrape().lines().filter(line -> !line.startsWith("#")).toList();
    }

    @Test
    void seriesCountIsIndependentOfCallerCountAndTotalsMatchCalls() {
        runner.run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            int initialSeriesCount = scrapeSeries().size();

            IntStream.range(0, 20_000)
                    .forEach(callIndex -> limiter.tryAcquire("api", "caller" + callIndex % 10_000, 3));

            assertThat(scrapeSeries())
                    .hasSize(initialSeriesCount)
                    .contains(
                            "rate_limiter_requests_total{limit=\"api\",outcome=\"allowed\"} 10000.0",
                            "rate_limiter_requests_total{limit=\"api\",outcome=\"rejected\"} 10000.0",
                            "rate_limiter_requests_rejected_total{limit=\"api\"} 10000.0",
                            "rate_limiter_check_duration_seconds_count{limit=\"api\"} 20000",
                            "rate_limiter_quota_remaining_ratio{limit=\"api\"} 0.25",
                            "rate_limiter_buckets 10000.0");
            context.getBean(ManualTicker.class).advanceTime(Duration.ofMinutes(2));
            assertThat(scrapeSeries()).contains("rate_limiter_quota_remaining_ratio{limit=\"api\"} 1.0");
        });
    }

    @Test
    void runtimeLimitHasMetricsUntilDeleted() {
        runner.run(context -> {
            PolicyService policyService = context.getBean(PolicyService.class);
            Actor admin = Actor.of("admin", CallContext.NONE, null);
            PolicyInput policyInput = PolicyInput.of(Map.of("limit", "1", "windowSeconds", "60"));

            Policy policy = policyService.createPolicy(
                    admin,
                    policyFactory -> policyFactory.createPolicy(new ConfigValue("exports", "resource"), policyInput));
            assertThat(registry.scrape()).contains("limit=\"exports\"");

            policyService.deletePolicy(admin, policy.getId());
            assertThat(registry.scrape()).doesNotContain("exports");
        });
    }

    @Test
    void everyMetricReferencedByAlertRulesExists() throws IOException {
        String alertRules = Files.readString(Path.of("../docs/alerts.yml"));
        List<String> referencedMetricNames = Pattern.compile("rate_limiter_\\w+")
                .matcher(alertRules)
                .results()
                .map(MatchResult::group)
                .toList();

        runner.run(context -> assertThat(scrapeSeries())
                .map(line -> line.split("[{ ]")[0])
                .containsAll(referencedMetricNames)
                .isNotEmpty());
    }

    @Test
    void checkCreatesChildSpanOfCurrentSpan() {
        SimpleTracer tracer = new SimpleTracer();
        runner.withBean(SimpleTracer.class, () -> tracer).run(context -> {
            var parentSpan = tracer.nextSpan().start();
            var scope = tracer.withSpan(parentSpan);
            context.getBean(RateLimiter.class).tryAcquire("api", "secret");
            scope.close();

            var span = tracer.lastSpan();
            assertThat(span.getName()).isEqualTo("rate_limiter.check");
            assertThat(span.getParentId()).isEqualTo(parentSpan.context().spanId());
            assertThat(span.getTags())
                    .isEqualTo(Map.of(
                            "limit", "api", "permits", "4", "window", "1h", "outcome", "allowed", "remaining", "3"));
        });
    }

    @Test
    void outageIsReportedInHealthAndMetricsWhileStatusStaysUp() {
        try (RedisProcess redis = RedisProcess.startWith()) {
            runner.withConfiguration(AutoConfigurations.of(DataRedisAutoConfiguration.class))
                    .withPropertyValues(
                            "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(), "ratelimit.redis.timeout=5s")
                    .run(context -> {
                        RateLimiter limiter = context.getBean(RateLimiter.class);
                        limiter.tryAcquire("api", "a");
                        redis.kill();
                        limiter.tryAcquire("api", "a");
                        context.getBean(PolicyService.class).refreshPolicies();

                        Health health =
                                context.getBean(RateLimitHealthIndicator.class).health();
                        assertThat(health.getStatus()).isEqualTo(Status.UP);
                        assertThat(health.getDetails().values())
                                .hasSize(2)
                                .allSatisfy(componentDetails -> assertThat(componentDetails)
                                        .asInstanceOf(InstanceOfAssertFactories.MAP)
                                        .containsEntry("type", "redis")
                                        .containsEntry("degraded", true));
                        assertThat(scrapeSeries())
                                .contains(
                                        "rate_limiter_store_degraded 1.0",
                                        "rate_limiter_repository_degraded 1.0",
                                        "rate_limiter_update_duration_seconds_count 1",
                                        "rate_limiter_errors_total{cause=\"store\",limit=\"api\"} 1.0");
                    });
        }
    }
}
