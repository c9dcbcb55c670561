package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.springframework.util.StringUtils;

/** Tests limits on form login requests, which Spring Security handles without a controller. */
abstract class LoginCases extends WebCases {
    private static final String[] FORM_CONTENT_TYPE = {"Content-Type", "application/x-www-form-urlencoded"};

    LoginCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        definePathLimit("failures", "/signin", 5, "methods=POST", "key=param('username')", "count-when=user == null");
        definePathLimit("attempts", "/signin", 8, "key=param('username')");
        definePathLimit("anywhere", "/**", 9, "key=param('username')", "condition=param('username') != null");
        definePathLimit("users", "/**", 1000, "key=user");
        definePathLimit("tenants", "/**", 1000, "key=header('X-Tenant')");
        definePathLimit("basic", "/basic", 2, "key=header('X-Account')", "count-when=status == 401");
        definePathLimit("anonymous", "/open/anonymous", 1, "condition=hasRole('ROLE_ANONYMOUS')");
        return List.of(WildcardController.class, stack.securityConfiguration());
    }

    private List<Integer> attemptLogins(int attemptCount, String user, String password, String... headers) {
        return IntStream.range(0, attemptCount)
                .mapToObj(i -> http.sendRequest(
                                "POST",
                                "/signin",
                                "username=" + user + "&password=" + password,
                                StringUtils.concatenateStringArrays(FORM_CONTENT_TYPE, headers))
                        .status())
                .toList();
    }

    @Test
    void rejectsSixthFailedLoginForAccount() {
        assertThat(attemptLogins(7, "alice", "wrong")).containsExactly(302, 302, 302, 302, 302, 429, 429);
        assertThat(attemptLogins(1, "+alice%09", "wrong")).containsExactly(429);
        assertThat(attemptLogins(1, "alfred", "wrong")).containsExactly(302);
    }

    @Test
    void limitWithoutCountWhenAppliesToLogin() {
        assertThat(attemptLogins(9, "bob", "secret")).containsExactly(302, 302, 302, 302, 302, 302, 302, 302, 429);
        assertThat(getRemaining("anywhere", "bob")).isEqualTo(1);
    }

    @Test
    void countsFailedLoginsOfAuthenticatedUser() {
        String cookie = http.sendRequest("POST", "/signin", "username=mallory&password=secret", FORM_CONTENT_TYPE)
                .getHeader("Set-Cookie")
                .split(";")[0];

        assertThat(attemptLogins(6, "carol", "wrong", "Cookie", cookie)).endsWith(302, 429);
    }

    @Test
    void queryParameterCannotOverrideLoginUsername() {
        for (int i = 0; i < 7; i++) {
            Reply reply = http.sendRequest(
                    "POST", "/signin?username=decoy" + i, "username=dave&password=secret", FORM_CONTENT_TYPE);
            String cookie = reply.getHeader("Set-Cookie").split(";")[0];
            // Either the request is rejected with status 400, or the decoy user is authenticated.
            assertThat(reply.status() == 400 || http.get("/", "Cookie", cookie).status() == 200)
                    .isTrue();
        }
        assertThat(getRemaining("users", "dave")).isEqualTo(1000);
    }

    @Test
    void failedLoginsDoNotConsumeTenantQuota() {
        attemptLogins(2, "eve", "wrong", "X-Tenant", "acme");

        assertThat(getRemaining("tenants", "acme")).isEqualTo(1000);
    }

    @Test
    void countWhenCounts401Responses() {
        assertThat(http.collectStatuses(
                        3,
                        "/basic",
                        "X-Account",
                        "a",
                        "Authorization",
                        TestHttpClient.buildBasicAuthorization("a", "wrong")))
                .containsExactly(401, 401, 429);
    }

    @Test
    void anonymousCallerHasAnonymousRole() {
        assertThat(http.collectStatuses(2, "/open/anonymous")).containsExactly(200, 429);
        assertThat(http.collectStatuses(
                        2, "/open/anonymous", "Authorization", TestHttpClient.buildBasicAuthorization("bob", "secret")))
                .containsOnly(200);
    }
}
