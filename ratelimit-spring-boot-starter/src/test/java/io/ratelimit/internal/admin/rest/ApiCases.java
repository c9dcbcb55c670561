package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.crypto.password.NoOpPasswordEncoder;
import org.springframework.security.crypto.password.PasswordEncoder;
import org.springframework.security.web.SecurityFilterChain;

/**
 * Base class for tests of the management API. Each response is validated against the OpenAPI document, and each test
 * starts without policies.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@ExtendWith(OutputCaptureExtension.class)
abstract class ApiCases {
    static final String ANONYMOUS = "anonymous";
    TestApp app;

    abstract List<String> getProperties();

    @BeforeAll
    void startApp() {
        app = createApp(Stream.concat(
                        Stream.of("ratelimit.api.enabled=true", "management.endpoints.web.exposure.include=ratelimits"),
                        getProperties().stream())
                .toList());
    }

    TestApp createApp(List<String> properties) {
        return TestApp.startSecuredApp(
                List.of(SecurityConfiguration.class, WebCases.WildcardController.class),
                Stream.concat(Stream.of("spring.main.web-application-type=servlet"), properties.stream())
                        .toList());
    }

    @AfterAll
    void stopApp() {
        app.close();
    }

    @AfterEach
    void deleteAllPolicies() {
        app.getClock().advanceTime(Duration.ofDays(1));
        PolicyService policyService = app.getBean(PolicyService.class);
        policyService
                .getRegistry()
                .streamPoliciesAfter("")
                .toList()
                .forEach(policy -> policyService.deletePolicy(new Actor("test", "", "", null), policy.getId()));
    }

    /**
     * Sends a request to the management API, and validates the response against the OpenAPI document. Single quotes in
     * {@code body} are replaced with double quotes.
     */
    Reply sendApiRequest(String username, String method, String path, String body, String... headers) {
        Reply reply = app.getHttpClient()
                .sendRequest(
                        method,
                        ManagementApi.BASE_PATH + path,
                        body == null ? null : body.replace('\'', '"'),
                        buildAuthHeaders(username, headers));
        OpenApi.assertResponseIsDocumented(method, path, reply);
        return reply;
    }

    Reply sendGet(String username, String path) {
        return sendApiRequest(username, "GET", path, null);
    }

    static String buildPolicyJson(String resource, int limit, String extraFields) {
        return "{'resource': '%s', 'limit': %d, 'windowSeconds': 3600%s}"
                .formatted(resource, limit, extraFields.isEmpty() ? "" : ", " + extraFields);
    }

    /** Creates a policy, and returns its path relative to the API's base path. */
    String createPolicy(String resource, int limit, String extraFields) {
        Reply reply = sendApiRequest("admin", "POST", "", buildPolicyJson(resource, limit, extraFields));
        assertThat(reply.status()).as(reply.body()).isEqualTo(201);
        return "/" + readJsonObject(reply, "$").get("id");
    }

    Map<String, Object> postCheck(String username, String body) {
        return readJsonObject(sendApiRequest(username, "POST", "/check", body), "$");
    }

    /** Sends up to 12 requests, and returns the number of requests that were allowed before the first 429. */
    long countAllowedRequests(String username, String method, String path, String... headers) {
        return Stream.generate(() -> app.getHttpClient()
                        .sendRequest(method, path, null, buildAuthHeaders(username, headers))
                        .status())
                .limit(12)
                .takeWhile(status -> status != 429)
                .peek(status -> assertThat(status).isEqualTo(200))
                .toList()
                .size();
    }

    static String[] buildAuthHeaders(String username, String... headers) {
        return username.equals(ANONYMOUS)
                ? headers
                : Stream.concat(
                                Stream.of("Authorization", TestHttpClient.buildBasicAuthorization(username, "secret")),
                                Stream.of(headers))
                        .toArray(String[]::new);
    }

    static Map<String, Object> readJsonObject(Reply reply, String jsonPath) {
        return JsonPath.read(reply.body(), jsonPath);
    }

    static List<Object> readJsonList(Reply reply, String jsonPath) {
        return JsonPath.read(reply.body(), jsonPath);
    }

    static void assertErrorField(Reply reply, int expectedStatus, String expectedField) {
        assertThat(reply.status()).as(reply.body()).isEqualTo(expectedStatus);
        assertThat(readJsonObject(reply, "$.error.details")).as(reply.body()).containsEntry("field", expectedField);
    }

    /**
     * Permits all requests, so every 401 and 403 response comes from the management API. Each user's role is derived
     * from the username.
     */
    static class SecurityConfiguration {
        @Bean
        SecurityFilterChain chain(HttpSecurity http) {
            return http.httpBasic(Customizer.withDefaults())
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        /** Disables hashing. The default encoder would run bcrypt on each request to upgrade the stored password. */
        @Bean
        @SuppressWarnings("deprecation")
        PasswordEncoder encoder() {
            return NoOpPasswordEncoder.getInstance();
        }

        @Bean
        UserDetailsService users() {
            return username -> User.withUsername(username)
                    .password("secret")
                    .roles(username.replaceAll("\\d", "").toUpperCase(Locale.ROOT))
                    .build();
        }
    }
}
