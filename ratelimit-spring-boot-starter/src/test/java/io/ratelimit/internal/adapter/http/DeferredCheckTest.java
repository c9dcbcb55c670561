package io.ratelimit.internal.adapter.http;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static io.ratelimit.fixtures.TestHttpClient.buildBasicAuthorization;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Permit;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.store.BucketStore;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.Bean;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

/** Tests a limit by address in Redis, while the overload limit can shed requests after authentication. */
@ParameterizedClass
@EnumSource(names = {"TOMCAT", "NETTY"})
class DeferredCheckTest {
    private static final int LIMIT = 5;

    @Parameter
    private Server server;

    private TestApp app;
    private Permit overloadPermit;

    @RestController
    static class ItemController {
        @GetMapping("/items")
        String getItems() {
            return "ok";
        }
    }

    /** Finds users, and holds each lookup of the user {@code slow} until {@code slowLookup} completes. */
    static class UserStore {
        final CompletableFuture<UserDetails> slowLookup = new CompletableFuture<>();
        final AtomicInteger slowLookupCount = new AtomicInteger();

        CompletableFuture<UserDetails> findUser(String name) {
            if (!name.equals("slow")) {
                return completedFuture(WebStack.createUser(name));
            }
            slowLookupCount.incrementAndGet();
            return slowLookup;
        }
    }

    static class ServletUsers {
        @Bean
        UserDetailsService users(UserStore userStore) {
            return name -> userStore.findUser(name).join();
        }
    }

    static class ReactiveUsers {
        @Bean
        ReactiveUserDetailsService users(UserStore userStore) {
            return name -> Mono.fromFuture(userStore.findUser(name), true);
        }
    }

    /** Starts the application, and holds one of the {@code ceiling} permits of the overload limit. */
    private void startApp(int ceiling, String properties) {
        app = server.startSecuredApp(
                List.of(
                        ItemController.class,
                        UserStore.class,
                        server == Server.TOMCAT ? ServletUsers.class : ReactiveUsers.class),
                """
                ratelimit.overload.enabled=true
                ratelimit.limits.overload.max-wait=0s
                ratelimit.limits.api.paths=/items
                ratelimit.limits.api.window=1d
                ratelimit.store=redis
                ratelimit.redis.timeout=10s
                """,
                "ratelimit.limits.api.limit=" + LIMIT,
                "ratelimit.limits.overload.limit=" + ceiling,
                "ratelimit.redis.url=redis://127.0.0.1:"
                        + RedisServer.getShared().getPort(),
                "ratelimit.redis.key-prefix=" + UUID.randomUUID() + ":",
                properties);
        overloadPermit = app.createRequest("overload", "all").reserve();
    }

    @AfterEach
    void stopApp() {
        overloadPermit.close();
        app.close();
    }

    private List<Integer> collectStatuses(int requestCount, String password) {
        return app.getHttpClient()
                .collectStatuses(requestCount, "/items", "Authorization", buildBasicAuthorization("alice", password));
    }

    private long getCheckCount() {
        return app.getBean(LimitRegistry.class)
                .getDeclaredLimit("api")
                .getStatistics()
                .getCheckCount();
    }

    private long getRemaining() {
        return app.createRequest("api", "127.0.0.1").peek().remaining();
    }

    @ParameterizedTest
    @ValueSource(strings = {"window=1d", "window=lifetime", "lockout=1h", "max-wait=1s"})
    void shedRequestIsNotChecked(String property) {
        startApp(1, "ratelimit.limits.api." + property);

        assertThat(collectStatuses(2 * LIMIT, "secret")).containsOnly(503);

        assertThat(getCheckCount()).isZero();
        assertThat(getRemaining()).isEqualTo(LIMIT);
    }

    @Test
    void explicitStageKeepsTheCheckBeforeAuthentication() {
        startApp(1, "ratelimit.limits.api.stage=before-authentication");

        assertThat(collectStatuses(2, "secret")).containsOnly(503);

        assertThat(getCheckCount()).isEqualTo(2);
    }

    @Test
    void admittedAndUnauthenticatedRequestsAreEachCountedOnce() {
        startApp(2, "");

        assertThat(collectStatuses(2, "secret")).containsOnly(200);
        assertThat(collectStatuses(2, "wrong")).containsOnly(401);
        waitUntil(() -> getRemaining() == 1);

        assertThat(collectStatuses(2, "secret")).containsExactly(200, 429);
        assertThat(collectStatuses(1, "wrong")).containsExactly(429);
    }

    @Test
    void deferredFailuresStartTheLockout() {
        startApp(2, "ratelimit.limits.api.lockout=30d");
        assertThat(collectStatuses(LIMIT, "wrong")).containsOnly(401);
        waitUntil(() -> getRemaining() == 0);

        assertThat(collectStatuses(1, "wrong")).containsExactly(429);
        app.getClock().advanceTime(Duration.ofDays(2));

        assertThat(collectStatuses(2, "wrong")).containsOnly(429);
    }

    @Test
    void rejectionByAnotherLimitCostsNoQuota() {
        startApp(2, """
                ratelimit.limits.small.paths=/items
                ratelimit.limits.small.limit=1
                ratelimit.limits.small.window=1d
                """);

        assertThat(collectStatuses(3, "secret")).containsExactly(200, 429, 429);

        assertThat(getRemaining()).isEqualTo(LIMIT - 1);
    }

    @Test
    void limitThatDeniesInOutageAllowsNoGuess() {
        try (RedisServer redis = RedisServer.start()) {
            startApp(2, "ratelimit.on-store-failure=deny\nratelimit.redis.url=redis://127.0.0.1:" + redis.getPort());
        }
        waitUntil(() -> app.getBean(BucketStore.class).getStatus().degraded());

        assertThat(collectStatuses(2, "wrong")).containsOnly(503);
    }

    @Test
    void countWhenIsEvaluatedForDeferredCheck() {
        startApp(2, "ratelimit.limits.api.count-when=status == 401");

        assertThat(collectStatuses(3, "secret")).containsOnly(200);
        assertThat(collectStatuses(2, "wrong")).containsOnly(401);

        waitUntil(() -> getRemaining() == LIMIT - 2);
    }

    /** A lifetime window checks the excess in the store, which has not yet counted the deferred requests. */
    @ParameterizedTest
    @CsvSource({"window=1d, 5", "lockout=1h, 5", "window=lifetime, 10"})
    void parallelGuessesAreBounded(String property, int maxGuessCount) {
        startApp(1, "ratelimit.limits.api." + property);
        UserStore userStore = app.getBean(UserStore.class);
        List<CompletableFuture<TestHttpClient.Reply>> replies = Stream.generate(() -> app.getHttpClient()
                        .sendRequestAsync(
                                "GET", "/items", null, "Authorization", buildBasicAuthorization("slow", "wrong")))
                .limit(6 * LIMIT)
                .toList();
        waitUntil(() -> userStore.slowLookupCount.get()
                        + replies.stream().filter(CompletableFuture::isDone).count()
                == replies.size());

        userStore.slowLookup.complete(WebStack.createUser("slow"));

        assertThat(replies.stream().map(reply -> reply.join().status()))
                .containsOnly(401, 429)
                .filteredOn(status -> status == 401)
                .hasSizeBetween(LIMIT, maxGuessCount);
    }
}
