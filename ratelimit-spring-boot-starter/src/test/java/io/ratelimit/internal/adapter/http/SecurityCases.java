package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests limits that apply before and after Spring Security's filters, with both quota header styles. */
abstract class SecurityCases extends WebCases {

    private static final String AUTHORIZATION = "Authorization";
    private static final String ALICE_CREDENTIALS = TestHttpClient.buildBasicAuthorization("alice", "secret");
    private static final String BOB_CREDENTIALS = TestHttpClient.buildBasicAuthorization("bob", "secret");
    private static final String ADMIN_CREDENTIALS = TestHttpClient.buildBasicAuthorization("admin", "secret");
    private static final String INVALID_CREDENTIALS = TestHttpClient.buildBasicAuthorization("alice", "guess");

    SecurityCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties("ratelimit.headers=both");
        definePathLimit("api", "/api/**", 2, "key=user");
        definePathLimit("login", "/login", 3);
        definePathLimit("customer", "/customer", 1, "key=header('X-Customer')");
        definePathLimit("late", "/late", 1, "stage=after-authentication");
        definePathLimit("early", "/early", 1, "key=all", "stage=before-authentication");
        definePathLimit("staff", "/staff", 1, "condition=!hasRole('ADMIN')");
        definePathLimit("outer", "/layers", 10);
        definePathLimit("inner", "/layers", 10, "key=user");
        definePathLimit("guesses", "/guesses", 2, "count-when=user == null");
        definePathLimit("preflights", "/preflights", 1);
        definePathLimit("cors-before", "/cors/before", 2);
        definePathLimit("cors-after", "/cors/after", 2, "key=caller");
        return List.of(ApiController.class, WildcardController.class, stack.securityConfiguration());
    }

    private List<Integer> getStatusesForCredentials(String path, String... credentials) {
        return getStatusesForHeaderValues(path, AUTHORIZATION, credentials);
    }

    @Test
    void countsUsersSeparatelyAndFailedLoginsByAddress() {
        assertThat(getStatusesForCredentials(
                        "/api/a",
                        ALICE_CREDENTIALS,
                        ALICE_CREDENTIALS,
                        BOB_CREDENTIALS,
                        BOB_CREDENTIALS,
                        ALICE_CREDENTIALS))
                .containsExactly(200, 200, 200, 200, 429);
        assertThat(sendRequests(4, "/login", AUTHORIZATION, INVALID_CREDENTIALS))
                .extracting(reply -> reply.status() + " " + reply.getHeader(REMAINING_HEADER))
                .containsExactly("401 2", "401 1", "401 0", "429 0");
    }

    @Test
    void unauthenticatedRequestsDoNotConsumeCustomerQuota() {
        assertThat(http.collectStatuses(2, "/customer", "X-Customer", "c")).containsExactly(401, 401);
        assertThat(http.collectStatuses(2, "/customer", "X-Customer", "c", AUTHORIZATION, ALICE_CREDENTIALS))
                .containsExactly(200, 429);
    }

    @Test
    void stageSelectsCheckBeforeOrAfterAuthentication() {
        assertThat(getStatusesForCredentials(
                        "/late", INVALID_CREDENTIALS, INVALID_CREDENTIALS, ALICE_CREDENTIALS, BOB_CREDENTIALS))
                .containsExactly(401, 401, 200, 429);
        assertThat(getStatusesForCredentials("/early", INVALID_CREDENTIALS, ALICE_CREDENTIALS))
                .containsExactly(401, 429);
    }

    @Test
    void roleConditionEvaluatesAuthenticatedUser() {
        assertThat(getStatusesForCredentials(
                        "/staff",
                        ADMIN_CREDENTIALS,
                        ADMIN_CREDENTIALS,
                        ALICE_CREDENTIALS,
                        BOB_CREDENTIALS,
                        ADMIN_CREDENTIALS))
                .containsExactly(200, 200, 200, 429, 200);
    }

    @Test
    void handlerRejectionRefundsOnlyLimitsCheckedAfterAuthentication() {
        assertThat(getStatusesForCredentials("/layers", ALICE_CREDENTIALS, ALICE_CREDENTIALS, ALICE_CREDENTIALS))
                .containsExactly(200, 429, 429);
        assertThat(getRemaining("outer", "127.0.0.1")).isEqualTo(7);
        assertThat(getRemaining("inner", "alice")).isEqualTo(9);
    }

    @Test
    void countWhenEvaluatesAuthenticatedUser() {
        assertThat(getStatusesForCredentials("/guesses", INVALID_CREDENTIALS, ALICE_CREDENTIALS))
                .containsExactly(401, 200);
        await().until(() -> getRemaining("guesses", "127.0.0.1") == 1);
        assertThat(getStatusesForCredentials("/guesses", INVALID_CREDENTIALS, ALICE_CREDENTIALS))
                .containsExactly(401, 429);
    }

    @Test
    void countsPreflightWithCredentials() {
        String[] headers = {
            "Origin", WebStack.ORIGIN, "Access-Control-Request-Method", "GET", AUTHORIZATION, INVALID_CREDENTIALS
        };
        http.sendRequest("OPTIONS", "/preflights", null, headers);

        assertThat(getRemaining("preflights", "127.0.0.1")).isZero();
    }

    @Test
    void callerIsUserOrAddressAndBothHeaderStylesAreSent() {
        Reply firstReply = http.get("/open/caller");

        assertThat(firstReply.getHeader(LIMIT_HEADER)).isEqualTo("1");
        assertThat(firstReply.getHeader("RateLimit-Policy")).isEqualTo("\"caller\";q=1;w=60");
        assertThat(http.get("/open/caller").status()).isEqualTo(429);
        assertThat(getStatusesForCredentials("/open/caller", ALICE_CREDENTIALS, BOB_CREDENTIALS, ALICE_CREDENTIALS))
                .containsExactly(200, 200, 429);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/cors/before", "/cors/after"})
    void rejectionHasCorsHeadersBeforeAndAfterAuthentication(String path) {
        assertRejectionHasCorsHeaders(path);
    }

    @RestController
    static class ApiController {
        @GetMapping("/layers")
        @RateLimited(limit = 1, window = "1m")
        public void getWithStackedLimits() {}

        @GetMapping("/open/caller")
        @RateLimited(name = "caller", limit = 1, window = "1m")
        public void getWithCallerKey() {}
    }
}
