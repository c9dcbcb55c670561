package io.ratelimit.internal.adapter.login;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LoginSettingsTest {
    private static TestApp startApp(String... properties) {
        return Server.TOMCAT.startSecuredApp(
                List.of(LoginApps.CommonConfiguration.class, LoginApps.ServletLoginConfiguration.class), properties);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "ratelimit.trusted-proxies="})
    void loginGuardWithoutProxyConfigurationFailsStartup(String property) {
        assertThatThrownBy(() -> startApp("ratelimit.login.enabled=true", "logging.level.root=off", property))
                .rootCause()
                .hasMessageContainingAll("ratelimit.login.enabled", "trusted-proxies", "none");
    }

    @ParameterizedTest
    @ValueSource(strings = {"ratelimit.trusted-proxies=None", "server.forward-headers-strategy=native"})
    void loginLimitsAreConfigurableAndActuatorShowsAndClearsLockout(String proxyProperty) {
        try (TestApp app = startApp(
                proxyProperty,
                "ratelimit.login.enabled=true",
                "ratelimit.limits.login-attempt.limit=2",
                "ratelimit.limits.login-attempt.lockout=2h",
                "management.endpoints.web.exposure.include=ratelimits",
                "management.endpoint.ratelimits.access=unrestricted")) {
            String[] wrongPasswordHeader = {"Authorization", TestHttpClient.buildBasicAuthorization("alice", "guess")};
            String[] adminAuthHeader = {"Authorization", TestHttpClient.buildBasicAuthorization("admin", "secret")};
            assertThat(app.getHttpClient().collectStatuses(3, "/home", wrongPasswordHeader))
                    .containsExactly(401, 401, 429);
            String bucketId = JsonPath.read(
                    app.getHttpClient().get("/home", wrongPasswordHeader).body(), "$.error.details.bucketId");
            assertThat(app.getHttpClient()
                            .get("/actuator/ratelimits/login-attempt?bucketId=" + bucketId, adminAuthHeader)
                            .body())
                    .contains("\"lockout\":[\"2h\"]", "\"lockedUntil\":\"2027-01-01T02:00:00Z\"", "\"lockouts\":1");
            app.getHttpClient()
                    .sendRequest(
                            "DELETE",
                            "/actuator/ratelimits/login-attempt/bucket?bucketId=" + bucketId,
                            null,
                            adminAuthHeader);
            assertThat(app.getHttpClient().get("/home", wrongPasswordHeader).status())
                    .isEqualTo(401);
        }
    }
}
