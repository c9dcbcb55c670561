package io.ratelimit.internal.adapter.login;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.store.RoutingBucketStore;
import java.net.URLEncoder;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Tests the login guard on two instances that share one Redis server. Requests alternate between the instances, and
 * carry the client address in {@code X-Forwarded-For}.
 */
@ParameterizedClass
@EnumSource(
        value = Server.class,
        names = {"TOMCAT", "NETTY"})
@Timeout(120)
class LoginGuardTest {
    private static final AtomicInteger ROUND_ROBIN_COUNTER = new AtomicInteger();
    private static List<TestApp> apps;

    private enum LoginMethod {
        FORM,
        BASIC,
        CONTROLLER
    }

    LoginGuardTest(Server server) {}

    @BeforeParameterizedClassInvocation
    static void startApps(Server server) {
        String keyPrefix = UUID.randomUUID() + ":";
        apps = Stream.generate(() -> server.startSecuredApp(
                        List.of(
                                LoginApps.CommonConfiguration.class,
                                server == Server.TOMCAT
                                        ? LoginApps.ServletLoginConfiguration.class
                                        : LoginApps.ReactiveLoginConfiguration.class),
                        "ratelimit.login.enabled=true",
                        "ratelimit.trusted-proxies=127.0.0.1",
                        "ratelimit.store=redis",
                        "ratelimit.redis.timeout=10s",
                        "ratelimit.redis.key-prefix=" + keyPrefix,
                        "logging.level.org.apache=off",
                        "logging.level.org.springframework=off",
                        "spring.data.redis.port=" + RedisServer.getShared().getPort()))
                .limit(2)
                .toList();
    }

    @AfterParameterizedClassInvocation
    static void stopApps() {
        apps.forEach(TestApp::close);
    }

    @BeforeEach
    void resetState() {
        advanceClocks(Duration.ofDays(40));
        LoginApps.PASSWORD_CHECK_COUNT.set(0);
        LoginApps.passwordCheckGate = CompletableFuture.completedFuture(null);
    }

    private static void advanceClocks(Duration duration) {
        apps.forEach(app -> app.getClock().advanceTime(duration));
    }

    private static CompletableFuture<Reply> sendLogin(
            LoginMethod loginMethod, String username, String password, int hostOctet) {
        TestHttpClient http =
                apps.get(ROUND_ROBIN_COUNTER.incrementAndGet() % 2).getHttpClient();
        String clientAddress = "198.51.100." + hostOctet;
        String formBody = "username=" + URLEncoder.encode(username, UTF_8) + "&password=" + password;
        return switch (loginMethod) {
            case FORM ->
                http.sendRequestAsync(
                        "POST",
                        "/login",
                        formBody,
                        "X-Forwarded-For",
                        clientAddress,
                        "Content-Type",
                        "application/x-www-form-urlencoded");
            case BASIC ->
                http.sendRequestAsync(
                        "GET",
                        "/home",
                        null,
                        "X-Forwarded-For",
                        clientAddress,
                        "Authorization",
                        TestHttpClient.buildBasicAuthorization(username, password));
            case CONTROLLER ->
                http.sendRequestAsync("POST", "/token?" + formBody, null, "X-Forwarded-For", clientAddress);
        };
    }

    /** Sends a login request and returns its status. Maps a form login redirect to 200 (success) or 401 (failure). */
    private static int getLoginStatus(LoginMethod loginMethod, String username, String password, int hostOctet) {
        Reply reply = sendLogin(loginMethod, username, password, hostOctet).join();
        return reply.status() != 302
                ? reply.status()
                : reply.getHeader("Location").contains("error") ? 401 : 200;
    }

    private static List<Integer> sendWrongPasswords(int attemptCount, String username, int hostOctet) {
        return IntStream.range(0, attemptCount)
                .mapToObj(i -> getLoginStatus(LoginMethod.BASIC, username, "guess", hostOctet))
                .toList();
    }

    @ParameterizedTest
    @EnumSource
    void fiveFailuresFromOneAddressTriggerEscalatingLockouts(LoginMethod loginMethod) {
        for (long lockoutSeconds : List.of(900, 3600, 86_400, 86_400)) {
            LoginApps.PASSWORD_CHECK_COUNT.set(0);
            assertThat(IntStream.range(0, 7).map(i -> getLoginStatus(loginMethod, "alice", "guess", 1)))
                    .containsExactly(401, 401, 401, 401, 401, 429, 429);
            assertThat(sendLogin(loginMethod, "alice", "secret", 1).join().getHeader("Retry-After"))
                    .isEqualTo("" + lockoutSeconds);
            assertThat(LoginApps.PASSWORD_CHECK_COUNT).hasValue(5);
            assertThat(getLoginStatus(loginMethod, "alice", "secret", 2)).isEqualTo(200);
            advanceClocks(Duration.ofSeconds(lockoutSeconds));
        }
        assertThat(getLoginStatus(loginMethod, "alice", "secret", 1)).isEqualTo(200);
        sendWrongPasswords(5, "alice", 1);
        assertThat(sendLogin(loginMethod, "alice", "secret", 1).join().getHeader("Retry-After"))
                .isEqualTo("900");
    }

    @ParameterizedTest
    @EnumSource
    void addressIsLimitedToHundredFailuresDespiteSuccessfulLogins(LoginMethod loginMethod) {
        for (int i = 0; i < 100; i++) {
            assertThat(getLoginStatus(loginMethod, i % 10 == 0 ? "mallory" : "user" + i, "secret", 1))
                    .isEqualTo(200);
            assertThat(getLoginStatus(loginMethod, "user" + i, "guess", 1)).isEqualTo(401);
        }
        assertThat(sendLogin(loginMethod, "another", "guess", 1).join().body()).contains("login-address");
        assertThat(LoginApps.PASSWORD_CHECK_COUNT).hasValue(200);
        assertThat(getLoginStatus(loginMethod, "user1", "secret", 2)).isEqualTo(200);
    }

    @ParameterizedTest
    @EnumSource
    void accountIsLimitedToFiftyFailuresExceptFromKnownAddress(LoginMethod loginMethod) {
        assertThat(getLoginStatus(loginMethod, "alice", "secret", 200)).isEqualTo(200);
        assertThat(getLoginStatus(loginMethod, "Alice", "secret", 201)).isEqualTo(200);
        advanceClocks(Duration.ofDays(29));
        assertThat(getLoginStatus(loginMethod, "alice", "mistyped", 200)).isEqualTo(401);
        assertThat(IntStream.range(0, 60)
                        .filter(hostOctet -> getLoginStatus(loginMethod, "alice", "guess", hostOctet) == 401))
                .hasSize(50);
        assertThat(getLoginStatus(loginMethod, "alice", "guess", 201)).isEqualTo(429);
        assertThat(getLoginStatus(loginMethod, "alice", "secret", 202)).isEqualTo(429);
        assertThat(getLoginStatus(loginMethod, "alice", "secret", 200)).isEqualTo(200);
        assertThat(LoginApps.PASSWORD_CHECK_COUNT).hasValue(54);
    }

    @Test
    void knownAddressExpiresAfterThirtyDays() {
        getLoginStatus(LoginMethod.BASIC, "alice", "secret", 200);
        advanceClocks(Duration.ofDays(30));
        IntStream.range(0, 50).forEach(hostOctet -> sendWrongPasswords(1, "alice", hostOctet));
        assertThat(getLoginStatus(LoginMethod.BASIC, "alice", "secret", 200)).isEqualTo(429);
    }

    @Test
    void usernameVariantsShareFailuresAndOnlyExactNameResetsThem() {
        assertThat(sendWrongPasswords(4, "strasse", 1)).containsOnly(401);
        assertThat(getLoginStatus(LoginMethod.BASIC, "Strasse", "secret", 1)).isEqualTo(200);
        assertThat(sendWrongPasswords(2, "strasse", 1)).containsExactly(401, 429);
        for (String usernameVariant :
                List.of(" strasse", "STRASSE\t", "straße", "STRAẞE", "ｓｔｒａｓｓｅ", "\u00a0strasse")) {
            assertThat(getLoginStatus(LoginMethod.CONTROLLER, usernameVariant, "secret", 1))
                    .as(usernameVariant)
                    .isEqualTo(429);
        }
        assertThat(sendWrongPasswords(4, "Bob", 1)).containsOnly(401);
        assertThat(getLoginStatus(LoginMethod.BASIC, "Bob", "secret", 1)).isEqualTo(200);
        assertThat(sendWrongPasswords(6, "Bob", 1)).endsWith(401, 429);
    }

    @Test
    void unknownAccountGetsSameResponsesAndNoUsernameIsStored() {
        List<Integer> existingAccountStatuses = sendWrongPasswords(6, "alice", 1);
        assertThat(sendWrongPasswords(6, "nobody", 1)).isEqualTo(existingAccountStatuses);
        assertThat(sendWrongPasswords(6, "nobody!", 1)).endsWith(429);
        assertThat(IntStream.range(0, 6)
                        .map(i -> getLoginStatus(LoginMethod.FORM, "nobody{名\n".repeat(5000), "guess", 1)))
                .endsWith(401, 429);
        assertThat(RedisServer.getShared().<List<String>>runCommands(commands -> commands.keys("*login-*")))
                .isNotEmpty()
                .noneMatch(key -> key.matches("(?s).*(alice|nobody|198\\.51).*"));
    }

    @Test
    void userStoreOutageCausesNoLockout() {
        assertThat(sendWrongPasswords(8, "unreachable", 1)).doesNotContain(429);
    }

    @Test
    void nonBeanAuthenticationManagerIsGuarded() {
        assertThat(apps.get(0)
                        .getHttpClient()
                        .collectStatuses(
                                6, "/other", "Authorization", TestHttpClient.buildBasicAuthorization("alice", "guess")))
                .endsWith(401, 429);
    }

    private static List<CompletableFuture<Reply>> startFiftyBlockedLogins(String passwordPrefix) {
        LoginApps.passwordCheckGate = new CompletableFuture<>();
        List<CompletableFuture<Reply>> replies = IntStream.range(0, 50)
                .mapToObj(i -> sendLogin(LoginMethod.BASIC, "alice", passwordPrefix + i, 1))
                .toList();
        await().until(() -> apps.stream()
                                .mapToInt(app ->
                                        app.getBean(RateLimitEngine.class).getWaiterCount())
                                .sum()
                        == 45
                && LoginApps.PASSWORD_CHECK_COUNT.get() == 5);
        return replies;
    }

    /**
     * Waits for {@code replies}, and returns the number of replies per status. Advances the clocks in small steps,
     * because each instance polls the store for the other instance's login attempts.
     */
    private static Map<Integer, Long> waitForStatusCounts(List<CompletableFuture<Reply>> replies) {
        await().atMost(Duration.ofSeconds(60)).until(() -> {
            advanceClocks(Duration.ofMillis(10));
            return replies.stream().allMatch(CompletableFuture::isDone);
        });
        return replies.stream()
                .collect(Collectors.groupingBy(reply -> reply.join().status(), Collectors.counting()));
    }

    @Test
    void fiftyParallelWrongPasswordsCauseOnlyFivePasswordChecks() {
        List<CompletableFuture<Reply>> replies = startFiftyBlockedLogins("guess");
        LoginApps.passwordCheckGate.complete(null);
        assertThat(waitForStatusCounts(replies)).isEqualTo(Map.of(401, 5L, 429, 45L));
        assertThat(LoginApps.PASSWORD_CHECK_COUNT).hasValue(5);
    }

    @Test
    void fiftyParallelLoginsWithCorrectPasswordAllSucceed() {
        LoginApps.passwordCheckGate = new CompletableFuture<>();
        List<CompletableFuture<Reply>> replies = IntStream.range(0, 50)
                .mapToObj(_ -> sendLogin(LoginMethod.BASIC, "alice", "secret", 1))
                .toList();
        await().until(() -> LoginApps.PASSWORD_CHECK_COUNT.get() > 0);
        LoginApps.passwordCheckGate.complete(null);
        assertThat(waitForStatusCounts(replies)).isEqualTo(Map.of(200, 50L));
    }

    @Test
    void attemptTimesOutAfterFiveSecondsWith503AndIsNotCounted() {
        List<CompletableFuture<Reply>> replies = startFiftyBlockedLogins("guess");
        await().until(() -> {
            advanceClocks(Duration.ofSeconds(1));
            return replies.stream().filter(CompletableFuture::isDone).count() == 45;
        });
        LoginApps.passwordCheckGate.complete(null);
        assertThat(waitForStatusCounts(replies)).isEqualTo(Map.of(401, 5L, 503, 45L));
        assertThat(apps.get(0)
                        .getBean(RateLimiter.class)
                        .request("login-account", "alice")
                        .usage()
                        .used())
                .isEqualTo(5);
    }

    @Test
    void rejectedFormLoginRedirectsToLoginPageWithRetryTime() {
        sendWrongPasswords(5, "alice", 1);
        TestHttpClient http = apps.get(0).getHttpClient();
        Reply rejectedReply = http.sendRequest(
                "POST",
                "/login",
                "username=alice&password=secret",
                "X-Forwarded-For",
                "198.51.100.1",
                "Content-Type",
                "application/x-www-form-urlencoded",
                "Accept",
                "text/html");
        assertThat(rejectedReply.getHeader("Location")).contains("/login").endsWith("?error");
        assertThat(rejectedReply.getHeader("Retry-After")).isEqualTo("900");
        String cookie = rejectedReply.getHeader("Set-Cookie").split(";")[0];
        assertThat(http.get("/login?error", "Cookie", cookie).body())
                .contains("Too many failed sign-ins. Try again in 15 minutes.", "</html>");
        http.sendRequest(
                "POST",
                "/login",
                "username=bob&password=guess",
                "Cookie",
                cookie,
                "Content-Type",
                "application/x-www-form-urlencoded",
                "Accept",
                "text/html");
        assertThat(http.get("/login?error", "Cookie", cookie).body()).contains("Invalid credentials");
    }

    @Test
    void singleSuccessfulLoginUsesTwoStoreRoundTrips() {
        AtomicInteger roundTripCount = new AtomicInteger();
        apps.get(0).getBean(RoutingBucketStore.class).onRoundTrip(elapsedNanos -> roundTripCount.incrementAndGet());
        List<Integer> roundTripCounts = IntStream.range(0, 21)
                .mapToObj(i -> {
                    assertThat(apps.get(0)
                                    .getHttpClient()
                                    .get(
                                            "/home",
                                            "Authorization",
                                            TestHttpClient.buildBasicAuthorization("alice", "secret"))
                                    .status())
                            .isEqualTo(200);
                    return roundTripCount.getAndSet(0);
                })
                .sorted()
                .toList();
        assertThat(roundTripCounts.get(18)).isEqualTo(2);
    }
}
