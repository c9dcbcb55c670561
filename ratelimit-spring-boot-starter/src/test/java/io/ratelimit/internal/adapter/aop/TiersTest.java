package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.admin.actuator.RateLimitsEndpoint;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

class TiersTest {
    private static final String TIERS_YAML = """
            ratelimit.limits.api:
              limit: 2
              window: 1h
              tiers: {free: 4, pro: 10}
            """;

    static class Service {
        @RateLimited(name = "api", key = "#user", tier = "#plan")
        public void callApi(String user, String plan) {}
    }

    private static int countAllowedCalls(ApplicationContext context, int callCount, String user, String plan) {
        return Contexts.countAllowedCalls(
                callCount, () -> context.getBean(Service.class).callApi(user, plan));
    }

    private static ApplicationContextRunner createRunner(String storeType) {
        return Contexts.configureStore(storeType, Contexts.createRunnerWithYaml(TIERS_YAML, Service.class));
    }

    @Test
    void unknownOrMissingTierUsesBaseLimit() {
        createRunner("memory")
                .run(context -> assertThat(Stream.of("free", "pro", "gold", null)
                                .map(plan -> countAllowedCalls(context, 20, "on " + plan, plan)))
                        .containsExactly(4, 10, 2, 2));
    }

    @Test
    void burstScalesWithTierLimit() {
        createRunner("memory")
                .withPropertyValues("ratelimit.limits.api.burst=1")
                .run(context -> assertThat(Stream.of("free", "pro", "gold")
                                .map(plan -> countAllowedCalls(context, 20, plan, plan)))
                        .containsExactly(2, 5, 1));
    }

    @ParameterizedTest
    @CsvSource({
        "memory,token-bucket",
        "memory,fixed-window",
        "memory,sliding-window",
        "redis,token-bucket",
        "redis,sliding-window"
    })
    void changingTierKeepsUsage(String storeType, String algorithm) {
        createRunner(storeType)
                .withPropertyValues("ratelimit.limits.api.algorithm=" + algorithm)
                .run(context -> {
                    assertThat(Stream.of("free", "pro", "free", "pro")
                                    .map(plan -> countAllowedCalls(context, 20, "up", plan)))
                            .containsExactly(4, 6, 0, 0);
                    assertThat(countAllowedCalls(context, 3, "down", "pro")).isEqualTo(3);
                    assertThat(countAllowedCalls(context, 20, "down", "free")).isEqualTo(1);
                });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void inspectingBucketKeepsLastTier(String storeType) {
        createRunner(storeType)
                .withPropertyValues("management.endpoints.web.exposure.include=ratelimits")
                .run(context -> {
                    countAllowedCalls(context, 3, "a", "pro");

                    assertThat(context.getBean(RateLimiter.class).peek("api", "a"))
                            .extracting(Decision::limit, Decision::remaining)
                            .containsExactly(10L, 7L);
                    assertThat(context.getBean(RateLimitsEndpoint.class)
                                    .getLimit("api", "a", null, null, null)
                                    .getBody()
                                    .get("bucket"))
                            .hasFieldOrPropertyWithValue("limit", 10L)
                            .hasFieldOrPropertyWithValue("remaining", 7L);
                    assertThat(countAllowedCalls(context, 20, "a", "pro")).isEqualTo(7);
                });
    }
}
