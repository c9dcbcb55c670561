package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

/** Runs each recipe in the documentation with the YAML configuration that the recipe shows. */
class RecipesTest {
    static class Plans {
        public String of(String customer) {
            return customer;
        }
    }

    static class RecipeService {
        @RateLimited(name = "pin")
        public boolean login(String card, String password) {
            return password.equals("right");
        }

        @RateLimited(name = "reports")
        public void createReport(String customer) {}

        @RateLimited(name = "sms")
        public CompletableFuture<String> sendSms() {
            return CompletableFuture.completedFuture("sent");
        }

        @RateLimited(name = "export-user")
        @RateLimited(name = "export-tenant")
        @RateLimited(name = "export-total")
        public void exportData(String tenant, String userId) {}

        @RateLimited(name = "prompts")
        @RateLimited(name = "tokens")
        @RateLimited(name = "generations")
        public void generateCompletion(String customer, String prompt, int maxTokens, Runnable streamAction) {
            streamAction.run();
        }

        @RateLimited(name = "search")
        public void search() {}
    }

    private static void runWithRecipes(BiConsumer<RecipeService, ApplicationContext> test) throws IOException {
        ApplicationContextRunner runner = Contexts.createRunnerWithYaml(
                Pattern.compile("```yaml\n(.*?)```", Pattern.DOTALL)
                        .matcher(Files.readString(Path.of("../docs/recipes.md")))
                        .results()
                        .map(yamlBlock -> yamlBlock.group(1))
                        .collect(Collectors.joining("---\n")),
                RecipeService.class);
        runner.withPropertyValues("ratelimit.store=memory")
                .withBean("plans", Plans.class)
                .withBean("contracts", MeteringTest.Contracts.class)
                .run(context -> test.accept(context.getBean(RecipeService.class), context));
    }

    @Test
    void tokenMeteringRecipeSettlesActualCost() throws IOException {
        runWithRecipes((recipes, context) -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            recipes.generateCompletion(
                    "acme", "hello", 4000, () -> limiter.current("tokens").settle(1200));

            assertThat(limiter.request("tokens", "acme").usage().remaining()).isEqualTo(3800);
        });
    }

    @Test
    void loginRecipeLimitsFailedAttempts() throws IOException {
        runWithRecipes((recipes, context) -> assertThat(Stream.of("right", "wrong", "right")
                        .map(password -> Contexts.countAllowedCalls(9, () -> recipes.login("a", password))))
                .containsExactly(9, 5, 0));
    }

    @Test
    void batchJobAcquiresAvailablePermitsAndBlockingAcquireWaits() throws IOException {
        runWithRecipes((recipes, context) -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            assertThat(Stream.generate(() -> limiter.tryAcquire("reminders", "all"))
                            .takeWhile(Decision::allowed))
                    .hasSize(100);
            CompletableFuture<Decision> pendingDecision =
                    CompletableFuture.supplyAsync(() -> limiter.acquire("reminders", "all", 1, Duration.ofSeconds(30)));
            ManualTicker clock = context.getBean(ManualTicker.class);
            await().until(() -> clock.getPendingTimerCount() == 1);
            clock.advanceTime(Duration.ofMillis(600));
            assertThat(pendingDecision.join().allowed()).isTrue();
        });
    }

    @Test
    void tierRecipeAppliesLimitOfEachPlan() throws IOException {
        runWithRecipes((recipes, context) -> assertThat(Stream.of("none", "free", "pro")
                        .map(plan -> Contexts.countAllowedCalls(1001, () -> recipes.createReport(plan))))
                .containsExactly(10, 100, 1000));
    }

    @Test
    void pacingRecipeDelaysCallsAboveRate() throws IOException {
        runWithRecipes((recipes, context) -> {
            List<CompletableFuture<String>> sendFutures =
                    Stream.generate(recipes::sendSms).limit(20).toList();
            await().until(() ->
                    sendFutures.stream().filter(CompletableFuture::isDone).count() == 10);
            context.getBean(ManualTicker.class).advanceTime(Duration.ofMillis(1100));
            assertThat(sendFutures)
                    .allSatisfy(sendFuture -> assertThat(sendFuture).succeedsWithin(Duration.ofSeconds(10)));
        });
    }

    @Test
    void exportRecipeEnforcesUserTenantAndTotalLimits() throws IOException {
        runWithRecipes((recipes, context) -> assertThat(IntStream.range(0, 6)
                        .map(tenantIndex -> IntStream.range(0, 9)
                                .map(userIndex -> Contexts.countAllowedCalls(
                                        20, () -> recipes.exportData("t" + tenantIndex, "u" + userIndex)))
                                .sum()))
                .containsExactly(50, 50, 50, 50, 0, 0));
    }

    @Test
    void shadowRecipeAllowsAllCallsAndCountsRejections() throws IOException {
        runWithRecipes((recipes, context) -> {
            assertThat(Contexts.countAllowedCalls(70, recipes::search)).isEqualTo(70);
            assertThat(context.getBean(LimitRegistry.class)
                            .getDeclaredLimit("search")
                            .getStatistics()
                            .shadowRejectedCount
                            .sum())
                    .isEqualTo(10);
        });
    }
}
