package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.policy.model.Policy;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.web.context.WebApplicationContext;

/** Tests the management API. The inherited test cases run against the same application. */
class ManagementApiTest extends InvalidInputCases {
    private static final String IDEMPOTENCY_HEADER = "X-Idempotency-Key";

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
    # Anonymous, alice (whose policy it is), bob, a service, an admin.
    GET    | ""        |                                                           | 401 200 200 200 200
    POST   | ""        | {'resource':'new','limit':9,'windowSeconds':9}            | 401 403 403 403 201
    GET    | ID        |                                                           | 401 200 403 403 200
    PUT    | ID        | {'resource':'orders','userId':'alice','limit':9,'windowSeconds':9} | 401 403 403 403 200
    DELETE | ID        |                                                           | 401 403 403 403 200
    GET    | ID/stats  |                                                           | 401 200 403 403 200
    GET    | /global   |                                                           | 401 200 200 200 200
    PUT    | /global   | {'limit':9,'windowSeconds':9}                             | 401 403 403 403 200
    DELETE | /global   |                                                           | 401 403 403 403 200
    POST   | /check    | {'resource':'orders'}                                     | 200 200 200 200 200
    POST   | /check    | {'resource':'orders','userId':'alice'}                    | 401 200 403 200 200
    POST   | /check    | {'resource':'orders','consume':true}                      | 401 403 403 200 200
    POST   | /check    | {'resource':'/orders','userId':'bob','consume':'true'}    | 401 403 403 200 200
    """)
    void authorizesEachEndpointByRole(String method, String path, String body, String expectedStatuses) {
        String policyPath = createPolicy("orders", 3, "'userId': 'alice'");
        createPolicy("global", 50, "");
        List<Policy> policiesBefore = getStoredPolicies();
        List<String> actualStatuses = new ArrayList<>();
        for (String username : List.of(ANONYMOUS, "alice", "bob", "service", "admin")) {
            assertThat(getStoredPolicies()).isEqualTo(policiesBefore);
            actualStatuses.add(String.valueOf(sendApiRequest(username, method, path.replace("ID", policyPath), body)
                    .status()));
        }
        assertThat(String.join(" ", actualStatuses)).isEqualTo(expectedStatuses);
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isGreaterThanOrEqualTo(2);
    }

    @RepeatedTest(10)
    void rejectionBeforeBodyIsReadDoesNotBreakNextRequest() throws IOException {
        assumeTrue(app.getContext() instanceof WebApplicationContext, "WebFlux reads the body first");
        assertThat(app.getHttpClient().postWithDelayedBody(ManagementApi.BASE_PATH))
                .isEqualTo(401);
    }

    @Test
    void schemaValidationDetectsResponseThatViolatesOpenApiFile() {
        String policyPath = createPolicy("orders", 3, "");
        Reply validReply = sendGet("admin", policyPath);
        for (String invalidBody : List.of(
                validReply.body().replace("\"limit\":3", "\"limit\":-3"),
                validReply.body().replace("createdAt", "made"))) {
            assertThatThrownBy(() -> OpenApi.assertResponseIsDocumented(
                            "GET", policyPath, new Reply(200, validReply.headers(), invalidBody)))
                    .isInstanceOf(AssertionError.class);
        }
    }

    @Test
    void paginationListsEachPolicyOnceAndFiltersByUser() {
        List<String> createdIds = new ArrayList<>();
        for (int i = 0; i < 23; i++) {
            app.getClock().advanceTime(Duration.ofMillis(1));
            createdIds.add(createPolicy("orders", 3, i == 0 ? "" : "'userId': 'user" + i + "'")
                    .substring(1));
        }
        Reply firstPage = sendGet("admin", "");
        assertThat(readJsonList(firstPage, "$.items[*].id")).isEqualTo(createdIds.subList(0, 20));
        sendApiRequest("admin", "DELETE", "/" + createdIds.get(19), null);
        Reply lastPage = sendGet(
                "admin", "?limit=3&cursor=" + readJsonObject(firstPage, "$").get("nextCursor"));
        assertThat(readJsonList(lastPage, "$.items[*].id")).isEqualTo(createdIds.subList(20, 23));
        assertThat(readJsonObject(lastPage, "$")).containsEntry("nextCursor", null);
        assertThat(readJsonList(sendGet("user22", "?limit=2"), "$.items[*].userId"))
                .containsExactly(null, "user22");
    }

    @Test
    void idempotencyKeyDeduplicatesWritesForFiveMinutes() {
        String body = buildPolicyJson("once", 3, "");
        Reply firstReply = sendApiRequest("admin", "POST", "", body, IDEMPOTENCY_HEADER, "k");
        app.getClock().advanceTime(Duration.ofSeconds(299));
        Reply repeatedReply = sendApiRequest("admin", "POST", "", body.replace(" ", ""), IDEMPOTENCY_HEADER, "k");
        assertThat(repeatedReply.status()).isEqualTo(201);
        assertThat(repeatedReply.body()).isEqualTo(firstReply.body());
        assertThat(getStoredPolicies()).hasSize(1);
        assertErrorField(
                sendApiRequest("admin", "POST", "", buildPolicyJson("other", 3, ""), IDEMPOTENCY_HEADER, "k"),
                409,
                IDEMPOTENCY_HEADER);
        assertErrorField(sendApiRequest("admin", "POST", "", body), 409, "resource");
        assertThat(sendApiRequest("alice", "POST", "", body, IDEMPOTENCY_HEADER, "k")
                        .status())
                .isEqualTo(403);
        assertThat(sendApiRequest("admin2", "POST", "", buildPolicyJson("theirs", 3, ""), IDEMPOTENCY_HEADER, "k")
                        .status())
                .isEqualTo(201);
        app.getClock().advanceTime(Duration.ofSeconds(2));
        assertThat(sendApiRequest("admin", "POST", "", buildPolicyJson("other", 3, ""), IDEMPOTENCY_HEADER, "k")
                        .status())
                .isEqualTo(201);
    }

    @Test
    void replayedDeleteOrGlobalWriteDoesNotRevertLaterWrite() {
        String policyPath = createPolicy("gone", 3, "");
        assertThat(sendApiRequest("admin", "DELETE", policyPath, null, IDEMPOTENCY_HEADER, "d")
                        .body())
                .isEqualTo(sendApiRequest("admin", "DELETE", policyPath, null, IDEMPOTENCY_HEADER, "d")
                        .body());
        assertErrorField(sendApiRequest("admin", "DELETE", policyPath, null), 404, "id");
        Reply firstReply =
                sendApiRequest("admin", "PUT", "/global", "{'limit': 5, 'windowSeconds': 60}", IDEMPOTENCY_HEADER, "g");
        sendApiRequest("admin", "PUT", "/global", "{'limit': 6, 'windowSeconds': 60}");
        assertThat(sendApiRequest(
                                "admin", "PUT", "/global", "{'limit': 5, 'windowSeconds': 60}", IDEMPOTENCY_HEADER, "g")
                        .body())
                .isEqualTo(firstReply.body());
        assertThat(readJsonObject(sendGet("bob", "/global"), "$")).containsEntry("limit", 6);
    }

    @Test
    void idempotencyKeyDoesNotBypassManagementApiLimits() {
        assertThat(sendGet("admin3", "").getHeader("X-RateLimit-Limit")).isEqualTo("100");
        assertThat(sendGet("admin3", "/x/stats").getHeader("X-RateLimit-Remaining"))
                .isEqualTo("98");
        assertThat(sendApiRequest("admin3", "POST", "/check", "{'resource': 'orders'}")
                        .getHeader("X-RateLimit-Remaining"))
                .isEqualTo("999");
        List<Integer> statuses = Stream.generate(() -> sendApiRequest(
                                "admin3",
                                "PUT",
                                "/global",
                                "{'limit': 5, 'windowSeconds': 60}",
                                IDEMPOTENCY_HEADER,
                                "same")
                        .status())
                .limit(51)
                .toList();
        assertThat(statuses.indexOf(429)).isEqualTo(50);
        assertThat(sendGet("admin4", "/global").status()).isEqualTo(200);
        assertErrorField(
                sendApiRequest(
                        "service",
                        "POST",
                        "/check",
                        "{'resource': '/api/v1/rate-limits', 'userId': 'admin', 'consume': true}"),
                400,
                "resource");
    }

    @Test
    void auditLogRecordsUserAndActionOnOneEscapedLine(CapturedOutput output) {
        sendApiRequest(
                "admin5",
                "POST",
                "",
                buildPolicyJson("audited", 3, "'userId': 'a\\u2028b'"),
                "User-Agent",
                "tool\" outcome=FORGED");
        sendApiRequest("eve\nforged", "DELETE", "/some-id", null);
        assertThat(output.getOut().lines().filter(line -> line.contains("user=\"admin5\"")))
                .singleElement(STRING)
                .contains(
                        "action=create outcome=DONE",
                        "from=127.0.0.0/24",
                        "client=\"tool\\\" outcome=FORGED\"",
                        "\"userId\":\"a?b\"",
                        "\"resource\":\"audited\",\"limit\":3");
        assertThat(output.getOut().lines().filter(line -> line.contains("forged")))
                .singleElement(STRING)
                .contains("action=delete outcome=FORBIDDEN user=\"eve\\nforged\"", "/some-id");
    }
}
