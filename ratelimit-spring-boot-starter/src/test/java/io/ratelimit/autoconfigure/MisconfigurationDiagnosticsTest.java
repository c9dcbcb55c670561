package io.ratelimit.autoconfigure;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.async.DeferredResult;
import reactor.core.publisher.Mono;

/** Tests that an error in the application's configuration or code produces a message that identifies the error. */
@ExtendWith(OutputCaptureExtension.class)
class MisconfigurationDiagnosticsTest {

    static class MisspelledSearch {
        @RateLimited(name = "serach", limit = 5, window = "1m")
        public void search() {}
    }

    @Test
    void warnsAboutUnusedLimitWithSimilarName(CapturedOutput output) {
        Contexts.createRunnerWithYaml(
                        "ratelimit.limits: {search: {limit: 100, window: 1m}, sms: {limit: 1, window: 1m}}",
                        MisspelledSearch.class)
                .run(context -> assertThat(context).hasNotFailed());

        assertThat(output.getOut())
                .containsPattern("WARN.*ratelimit.limits.search.*'serach'")
                .doesNotContain("limits.sms");
    }

    @ParameterizedTest
    @ValueSource(strings = {"ratelimiter", "ratelimits", "rate-limiter", "rate.limit", "spring.ratelimit"})
    void warnsAboutSimilarPropertyPrefix(String prefix, CapturedOutput output) {
        Contexts.createRunnerWithYaml(prefix + ".limits.api: {limit: 100, window: 1m}")
                .run(context -> assertThat(context).hasNotFailed());

        assertThat(output.getOut()).containsPattern("WARN.*" + prefix + ".limits.api.*ratelimit.limits.api");
    }

    @Test
    void doesNotWarnAboutPropertiesOfOtherLibraries(CapturedOutput output) {
        Contexts.createRunnerWithYaml(
                        "{resilience4j.ratelimiter.instances.api.limit-for-period: 5, ratelimiter.enabled: true}")
                .run(context -> assertThat(context).hasNotFailed());

        assertThat(output.getOut()).doesNotContain("WARN");
    }

    public record TokenUsage(long totalTokens) {}

    public static class Completion {
        public TokenUsage getUsage() {
            return new TokenUsage(3);
        }
    }

    static class ModelService {
        @RateLimited(name = "plain", limit = 100, window = "1m")
        public Completion complete() {
            return new Completion();
        }

        @RateLimited(name = "future", limit = 100, window = "1m")
        public CompletableFuture<Completion> completeAsync() {
            return CompletableFuture.completedFuture(new Completion());
        }

        @RateLimited(name = "mono", limit = 100, window = "1m")
        public Mono<ResponseEntity<Completion>> completeReactively() {
            return Mono.just(ResponseEntity.ok(new Completion()));
        }

        @RateLimited(limit = 100, window = "1m", actualCost = "#result.totalTokens")
        public DeferredResult<TokenUsage> completeDeferred() {
            return new DeferredResult<>();
        }

        @RateLimited(name = "untyped", limit = 100, window = "1m")
        public Object completeUntyped() {
            return new TokenUsage(3);
        }
    }

    @ParameterizedTest
    @CsvSource({
        "plain, #result.getUsages(), getUsages",
        "plain, #result?.usage?.totalToken(), totalTokens",
        "future, #result.usage.totalToken, totalTokens",
        "mono, #result.body.usge.totalTokens, usge"
    })
    void missingResultMemberFailsStartup(String limitName, String expression, String expectedName) {
        Contexts.assertStartupFails(
                Contexts.createRunner(ModelService.class)
                        .withPropertyValues("ratelimit.limits." + limitName + ".actual-cost=" + expression),
                "actual-cost",
                expectedName);
    }

    @Test
    void existingMembersAndUnknownResultTypesAreAccepted() {
        Contexts.createRunner(ModelService.class)
                .withPropertyValues(
                        "ratelimit.limits.plain.actual-cost=#result?.usage?.totalTokens() ?: 0",
                        "ratelimit.limits.future.actual-cost=#result.getUsage().totalTokens",
                        "ratelimit.limits.mono.actual-cost=#result.statusCode.is2xxSuccessful() ? #result.body.usage.totalTokens : 0",
                        "ratelimit.limits.untyped.actual-cost=#result.totalTokens()")
                .run(context -> {
                    ModelService model = context.getBean(ModelService.class);
                    model.complete();
                    model.completeAsync().join();
                    model.completeReactively().block();
                    model.completeUntyped();

                    assertThat(List.of("plain", "future", "mono", "untyped"))
                            .map(limitName -> context.getBean(RateLimiter.class)
                                    .request(limitName, "all")
                                    .usage()
                                    .used())
                            .containsOnly(3L);
                });
    }

    @Test
    void warningForUnknownResultTypeNamesMissingMember(CapturedOutput output) {
        Contexts.createRunner(ModelService.class)
                .withPropertyValues("ratelimit.limits.untyped.actual-cost=#result.totalToken()")
                .run(context -> context.getBean(ModelService.class).completeUntyped());

        assertThat(output.getOut()).containsPattern("WARN.*totalToken");
    }

    @ParameterizedTest
    @CsvSource({"max-wait, 5s", "headers, true"})
    void bindingAttributeOnProgrammaticLimitFailsStartup(String attribute, String value) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(
                        "ratelimit.limits.sms: {limit: 1, window: 1s, " + attribute + ": " + value + "}"),
                "ratelimit.limits.sms." + attribute,
                "nothing would use it");
    }

    public static class Plans {
        public long of(Object key) {
            return -1;
        }
    }

    @Test
    void missingBeanErrorSuggestsClosestBeanName() {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(
                                "ratelimit.limits.api: {limit: 1, window: 1s, limit-from: '@plan.of(#key)'}")
                        .withBean("plans", Plans.class),
                "'plan'",
                "@plans");
    }

    @RestController
    static class MisconfiguredController {
        @Autowired
        RateLimiter limiter;

        @Bean
        Plans plans() {
            return new Plans();
        }

        @GetMapping("/concurrency")
        String acquireConcurrencyPermit() {
            return limiter.tryAcquire("exports", "acme").toString();
        }

        @GetMapping("/limit-from")
        @RateLimited(name = "own", limit = 5, window = "1m", limitFrom = "@plans.of(#key)")
        String useNegativeLimit() {
            return "ok";
        }

        @GetMapping("/cost")
        @RateLimited(name = "costly", limit = 5, window = "1m", cost = "param('count')")
        String useClientSuppliedCost() {
            return "ok";
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void applicationErrorReturns500AndClientErrorReturns400(Server server, CapturedOutput output) {
        try (TestApp app = server.start(
                List.of(MisconfiguredController.class),
                "ratelimit.limits.exports.algorithm=concurrency\nratelimit.limits.exports.limit=1")) {
            assertThat(List.of("/concurrency", "/limit-from", "/cost?count=-1"))
                    .map(path -> app.getHttpClient().get(path).status())
                    .containsExactly(500, 500, 400);
            assertThat(output.getOut()).contains("reserve()", "limitFrom");
        }
    }
}
