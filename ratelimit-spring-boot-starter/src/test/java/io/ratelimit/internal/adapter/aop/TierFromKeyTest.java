package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.admin.actuator.RateLimitsEndpoint;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.core.context.SecurityContextHolder;

/** Tests that the annotation, the programmatic API and the actuator resolve the same tier for a caller. */
class TierFromKeyTest {
    public static class Plans {
        public String of(String customer) {
            return customer != null && customer.startsWith("pro") ? "pro" : "free";
        }

        public String byId(long id) {
            return id == 42 ? "pro" : "free";
        }
    }

    static class Service {
        @RateLimited(name = "api")
        public void callApi(String customer, String plan, long id) {}
    }

    private static ApplicationContextRunner createRunner(
            String keyExpression, String tierExpression, Class<?>... beanClasses) {
        return Contexts.createRunnerWithYaml(
                        "ratelimit.limits.api: {limit: 1000, window: 1h, tiers: {pro: 100000}}", beanClasses)
                .withBean("plans", Plans.class)
                .withPropertyValues(
                        "ratelimit.limits.api.tier=" + tierExpression,
                        "management.endpoints.web.exposure.include=ratelimits")
                .withPropertyValues(
                        keyExpression.isEmpty()
                                ? new String[0]
                                : new String[] {"ratelimit.limits.api.key=" + keyExpression});
    }

    private static void assertHasProTier(ApplicationContext context, Object key, String keyText) {
        RateLimiter limiter = context.getBean(RateLimiter.class);
        assertThat(limiter.peek("api", key).limit()).isEqualTo(100_000);
        assertThat(context.getBean(RateLimitsEndpoint.class)
                        .getLimit("api", keyText, null, null, null)
                        .getBody()
                        .get("bucket"))
                .hasFieldOrPropertyWithValue("limit", 100_000L);
        assertThat(limiter.tryAcquire("api", key, 2000).remaining()).isEqualTo(98_000);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            memory | #customer | @plans.of(#customer)           | pro-1
            redis  | #customer | @plans.of(#customer)           | pro-1
            memory | #p0       | @plans.of(#customer)           | pro-1
            memory | #customer | @plans.of(#key)                | pro-1
            memory | #customer.trim() | @plans.of(#key)         | pro-1
            memory | #id       | @plans.byId(#id)               | 42
            memory | #id       | #key == 42 ? 'pro' : ''        | 42
            memory | user      | @plans.of(user)                | pro-1
            memory | caller    | @plans.of(user)                | user:pro-1
            memory | ip        | 'pro'                          | 203.0.113.7
            """)
    void resolvesTierFromKeyForIdleCaller(
            String storeType, String keyExpression, String tierExpression, String customer) {
        Contexts.configureStore(storeType, createRunner(keyExpression, tierExpression, Service.class))
                .run(context -> assertHasProTier(context, customer, customer));
    }

    @Test
    void resolvesTierFromListKeyInAnnotationCodeAndActuator() {
        createRunner("{#customer, #plan}", "@plans.of(#key[0])", Service.class).run(context -> {
            assertHasProTier(context, List.of("pro-1", "x"), "[\"pro-1\",\"x\"]");
            assertThat(Contexts.countAllowedCalls(
                            1001, () -> context.getBean(Service.class).callApi("pro-1", "x", 0)))
                    .isEqualTo(1001);
        });
    }

    @ParameterizedTest
    @CsvSource({"'', @plans.of(#key)", "#customer, @plans.of(#customer)"})
    void programmaticLimitResolvesTierFromKey(String keyExpression, String tierExpression) {
        createRunner(keyExpression, tierExpression).run(context -> assertHasProTier(context, "pro-1", "pro-1"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"#plan", "header('X-Plan')", "@plans.of(user)", "hasRole('PRO') ? 'pro' : ''"})
    void tierExpressionThatNeedsMoreThanKeyRequiresExplicitTier(String tierExpression) {
        createRunner("#customer", tierExpression, Service.class).run(context -> {
            RateLimitRequest request = context.getBean(RateLimiter.class).request("api", "a");
            assertThatThrownBy(request::tryAcquire)
                    .isInstanceOf(InvalidRateLimitRequestException.class)
                    .hasMessageContaining(".tier(...)");
            assertThat(request.peek().limit()).isEqualTo(1000);
            assertThat(request.tier("Pro").cost(2000).tryAcquire().allowed()).isTrue();
            assertThat(request.peek())
                    .extracting(Decision::limit, Decision::remaining)
                    .containsExactly(100_000L, 98_000L);
        });
    }

    @Test
    void authenticatedUserRolesApplyOnlyToThatUsersBucket() {
        createRunner("user", "hasRole('PRO') ? 'pro' : ''", Service.class).run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            SecurityContextHolder.getContext()
                    .setAuthentication(new TestingAuthenticationToken("alice", "", "ROLE_PRO"));
            try {
                assertThat(limiter.tryAcquire("api", "alice").limit()).isEqualTo(100_000);
                assertThatThrownBy(() -> limiter.tryAcquire("api", "bob")).hasMessageContaining(".tier(...)");
            } finally {
                SecurityContextHolder.clearContext();
            }
        });
    }

    static class KeyVariableService {
        @RateLimited(
                limit = 4,
                window = "1h",
                key = "#customer",
                condition = "#key != 'free'",
                cost = "#key.length()",
                countWhen = "#key != 'x'")
        public void callWithKeyVariable(String customer) {}

        @RateLimited(limit = 4, window = "1h", key = "#customer", cost = "#key")
        public void callWithKeyArgument(String customer, int key) {}
    }

    @Test
    void keyVariableIsAvailableToExpressionsUnlessShadowedByArgument() {
        Contexts.createRunner(KeyVariableService.class).run(context -> {
            KeyVariableService service = context.getBean(KeyVariableService.class);
            assertThat(Stream.of("free", "ab", "x")
                            .map(customer ->
                                    Contexts.countAllowedCalls(9, () -> service.callWithKeyVariable(customer))))
                    .containsExactly(9, 2, 9);
            assertThat(Contexts.countAllowedCalls(9, () -> service.callWithKeyArgument("a", 4)))
                    .isOne();
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"off", "shadow"})
    void unenforcedLimitDoesNotFailOnUnresolvableTier(String mode) {
        createRunner("#customer", "#plan", Service.class)
                .withPropertyValues("ratelimit.limits.api.mode=" + mode)
                .run(context -> assertThat(context.getBean(RateLimiter.class)
                                .tryAcquire("api", "a")
                                .allowed())
                        .isTrue());
    }
}
