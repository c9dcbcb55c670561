package io.ratelimit.internal.admin.actuator;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.InstanceOfAssertFactories.LIST;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.Servers;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.admin.rest.ManagementApi;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/**
 * Tests the actuator's write operations over HTTP. Each test uses a separate limit of 2 requests per hour for each
 * {@code X-Key} value.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@ExtendWith(OutputCaptureExtension.class)
class ActuatorWriteOperationsTest {
    private static final String BASE_PATH = "/actuator/ratelimits/";

    @AutoClose
    private final TestApp app =
            startApp("ratelimit.limits.plans.tier=header('X-Plan')", "ratelimit.limits.plans.tiers.pro=4");

    private static TestApp startApp(String... extraProperties) {
        Stream<String> limitProperties = Stream.of("runbook", "plans", "modes", "ttl", "ids", "bad", "extreme")
                .flatMap(limitName -> Stream.of("paths=/" + limitName, "limit=2", "window=1h", "key=header('X-Key')")
                        .map(attribute -> "ratelimit.limits." + limitName + "." + attribute));
        return TestApp.start(
                List.of(OkController.class),
                Stream.of(
                                limitProperties,
                                Stream.of(
                                        "spring.main.web-application-type=servlet",
                                        "management.endpoints.web.exposure.include=ratelimits",
                                        "management.endpoint.ratelimits.access=unrestricted"),
                                Stream.of(extraProperties))
                        .flatMap(propertyStream -> propertyStream)
                        .toList());
    }

    private Reply sendPost(String limitName, String body) {
        return app.getHttpClient().sendRequest("POST", BASE_PATH + limitName, body.replace('\'', '"'));
    }

    private Map<String, Object> applyOverride(String limitName, String body) {
        return readOkResponse(sendPost(limitName, body), "$");
    }

    private Reply sendDelete(String path) {
        return app.getHttpClient().sendRequest("DELETE", BASE_PATH + path, null);
    }

    private static Map<String, Object> readOkResponse(Reply reply, String jsonPath) {
        assertThat(reply.status()).as(reply.body()).isEqualTo(200);
        return JsonPath.read(reply.body(), jsonPath);
    }

    /** Sends 10 requests with {@code key}, and returns the number of allowed requests. */
    private int countAllowedRequests(String limitName, String key) {
        List<Integer> statuses = app.getHttpClient().collectStatuses(10, "/" + limitName, "X-Key", key);
        assertThat(statuses).isSubsetOf(200, 429);
        return Collections.frequency(statuses, 200);
    }

    private String getRejectedBucketId(String limitName, String key) {
        countAllowedRequests(limitName, key);
        return JsonPath.read(
                app.getHttpClient().get("/" + limitName, "X-Key", key).body(), "$.error.details.bucketId");
    }

    private String getLimitHeader(String key, String plan) {
        return app.getHttpClient().get("/plans", "X-Key", key, "X-Plan", plan).getHeader("X-RateLimit-Limit");
    }

    @Test
    void runbookCommandsWorkAsDocumented(CapturedOutput output) throws Exception {
        assumeTrue(
                Servers.findExecutable("curl").isPresent()
                        && Servers.findExecutable("sh").isPresent(),
                "needs curl and sh");
        List<String> runbookCommands = Pattern.compile("(?s)```sh\\s+(curl[^`]*\\$RESOURCE.*?)```")
                .matcher(Files.readString(Path.of("../docs/operating.md")))
                .results()
                .map(match -> match.group(1))
                .toList();
        String bucketId = getRejectedBucketId("runbook", "raw-secret");
        assertThat(runShellCommand(runbookCommands.get(0), bucketId))
                .contains("\"found\":true", "\"remaining\":0")
                .doesNotContain("raw-secret");
        assertThat(runShellCommand(runbookCommands.get(1), bucketId)).contains("\"found\":true");
        assertThat(countAllowedRequests("runbook", "raw-secret")).isEqualTo(2);
        assertThat(runShellCommand(runbookCommands.get(2), bucketId)).contains("\"limit\":1000", "until it restarts");
        assertThat(countAllowedRequests("runbook", "raw-secret")).isEqualTo(10);
        assertThat(countAllowedRequests("runbook", "other")).isEqualTo(2);
        readOkResponse(sendDelete("runbook/override?bucketId=" + bucketId), "$");
        assertThat(countAllowedRequests("runbook", "raw-secret")).isZero();
        assertThat(sendDelete("runbook/override?bucketId=" + bucketId).status()).isEqualTo(404);
        assertThat(output.getOut())
                .contains(
                        "action=reset outcome=DONE",
                        "action=override outcome=DONE user=\"(anonymous)\" from=127.0.0.0/24 client=\"curl/",
                        "action=drop-override outcome=NOT_FOUND")
                .doesNotContain("raw-secret");
    }

    private String runShellCommand(String command, String bucketId) throws IOException {
        ProcessBuilder processBuilder =
                new ProcessBuilder("sh", "-c", command).redirectError(ProcessBuilder.Redirect.DISCARD);
        processBuilder
                .environment()
                .putAll(Map.of(
                        "APP",
                        "http://127.0.0.1:"
                                + app.getBean(org.springframework.core.env.Environment.class)
                                        .getProperty("local.server.port"),
                        "RESOURCE",
                        "runbook",
                        "ID",
                        bucketId,
                        "no_proxy",
                        "127.0.0.1"));
        return new String(processBuilder.start().getInputStream().readAllBytes(), UTF_8);
    }

    @Test
    void overridePrecedenceIsKeyThenTierThenLimit() {
        assertThat(getLimitHeader("a", "pro")).isEqualTo("4");
        applyOverride("plans", "{'key': 'vip', 'limit': 9}");
        applyOverride("plans", "{'tier': 'pro', 'limit': '7'}");
        applyOverride("plans", "{'limit': 5}");
        assertThat(List.of(getLimitHeader("vip", "pro"), getLimitHeader("a", "pro"), getLimitHeader("b", "none")))
                .containsExactly("9", "7", "5");
        assertThat(readOkResponse(app.getHttpClient().get(BASE_PATH + "plans"), "$")
                        .get("overrides"))
                .asInstanceOf(LIST)
                .hasSize(3);
        sendDelete("plans/override?key=vip");
        assertThat(getLimitHeader("vip", "pro")).isEqualTo("7");
        sendDelete("plans/override?tier=pro");
        assertThat(getLimitHeader("vip", "pro")).isEqualTo("5");
        sendDelete("plans/override");
        assertThat(getLimitHeader("vip", "pro")).isEqualTo("4");
    }

    @Test
    void shadowModeCountsUsageAndOffModeDoesNot() {
        applyOverride("modes", "{'mode': 'shadow'}");
        assertThat(countAllowedRequests("modes", "a")).isEqualTo(10);
        assertThat(readOkResponse(app.getHttpClient().get(BASE_PATH + "modes"), "$"))
                .containsEntry("mode", "SHADOW")
                .containsEntry("shadowRejected", 8);
        applyOverride("modes", "{'mode': 'off'}");
        assertThat(countAllowedRequests("modes", "b")).isEqualTo(10);
        applyOverride("modes", "{'mode': 'enforce'}");
        assertThat(applyOverride("modes", "{'limit': 5}")).containsEntry("mode", "ENFORCE");
        assertThat(List.of(countAllowedRequests("modes", "a"), countAllowedRequests("modes", "b")))
                .containsExactly(3, 5);
    }

    @Test
    void ttlOverridesTakePrecedenceOverPermanentAndExpireIndependently() {
        applyOverride("ttl", "{'limit': 3}");
        applyOverride("ttl", "{'mode': 'shadow', 'ttl': '1h'}");
        applyOverride("ttl", "{'limit': 6, 'ttl': '1d'}");
        app.getClock().advanceTime(Duration.ofHours(2));
        assertThat(countAllowedRequests("ttl", "a")).isEqualTo(6);
        app.getClock().advanceTime(Duration.ofHours(22));
        assertThat(countAllowedRequests("ttl", "b")).isEqualTo(3);
    }

    @Test
    void acceptsBucketIdAsKey() {
        String bucketId = getRejectedBucketId("ids", "a");
        assertThat(readOkResponse(sendDelete("ids/bucket?key=" + bucketId), "$"))
                .containsEntry("found", true);
        assertThat(readOkResponse(sendDelete("ids/bucket?key=a"), "$")).containsEntry("found", false);
        assertThat(applyOverride("ids", "{'key': '" + bucketId + "', 'limit': 4, 'window': '1d'}"))
                .containsEntry("bucketId", bucketId);
        assertThat(countAllowedRequests("ids", "a")).isEqualTo(4);
        assertThat(readOkResponse(sendDelete("ids/bucket?key=" + bucketId), "$"))
                .containsEntry("found", true);
        readOkResponse(sendDelete("ids/override?key=" + bucketId), "$");
        assertThat(countAllowedRequests("ids", "a")).isEqualTo(2);
    }

    @Test
    void combinedOverridesWithExtremeRateStillAllowRequests() {
        applyOverride("extreme", "{'limit': 1000000000000}");
        sendPost("extreme", "{'key': 'a', 'window': '1ms'}");
        assertThat(countAllowedRequests("extreme", "a")).isEqualTo(10);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
    body     | {}
    limit    | {'limit': -1}
    limit    | {'limit': 1.5}
    limit    | {'limit': '#{1+1}'}
    window   | {'window': 60}
    burst    | {'burst': 0}
    mode     | {'mode': 'loud'}
    ttl      | {'limit': 9, 'ttl': '-1s'}
    key      | {'limit': 9, 'key': ''}
    key      | {'limit': 9, 'key': '0123456789abcdef0123456789abcdef'}
    bucketId | {'limit': 9, 'bucketId': 'a'}
    tier     | {'limit': 9, 'tier': 'gold'}
    userId   | {'limit': 9, 'userId': 'alice'}
    """)
    void invalidOverrideNamesFieldAndChangesNothing(String expectedField, String body) {
        assertErrorField(sendPost("bad", body), 400, expectedField);
        assertThat(readOkResponse(app.getHttpClient().get(BASE_PATH + "bad"), "$"))
                .containsEntry("overrides", List.of());
    }

    @Test
    void rejectsUnknownLimitInvalidDeleteAndMalformedBody() {
        assertErrorField(sendPost("unknown", "{'limit': 1}"), 404, "name");
        assertErrorField(sendDelete("bad/bucket"), 400, "key");
        assertErrorField(sendDelete("bad/override?userId=alice"), 400, "userId");
        assertThat(sendDelete("bad/other").status()).isEqualTo(404);
        for (String body : List.of("{", "[]", "{'limit': {}}", "{'limit': 9, 'key': ['a', 'b']}")) {
            assertThat(sendPost("bad", body).status()).as(body).isEqualTo(400);
        }
    }

    private static void assertErrorField(Reply reply, int expectedStatus, String expectedField) {
        assertThat(reply.status()).as(reply.body()).isEqualTo(expectedStatus);
        assertThat(JsonPath.<String>read(reply.body(), "$.error.details.field")).isEqualTo(expectedField);
    }

    @Test
    void managementApiIsDisabledByDefault() {
        assertThat(app.getHttpClient().get(ManagementApi.BASE_PATH).status()).isEqualTo(404);
    }

    @Test
    void resetDuringOutageAppliesLocallyAndReportsIt() {
        try (RedisProcess redis = RedisProcess.startWith();
                TestApp redisApp = startApp(
                        "ratelimit.store=redis", "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort())) {
            TestHttpClient http = redisApp.getHttpClient();
            redis.kill();
            assertThat(http.collectStatuses(3, "/ids", "X-Key", "a")).containsExactly(200, 200, 429);
            assertThat(readOkResponse(http.sendRequest("DELETE", BASE_PATH + "ids/bucket?key=a", null), "$"))
                    .containsEntry("found", true)
                    .extractingByKey("note", STRING)
                    .contains("this instance alone");
            assertThat(http.collectStatuses(3, "/ids", "X-Key", "a")).containsExactly(200, 200, 429);
            assertThat(http.sendRequest("POST", BASE_PATH + "ids", "{\"limit\": 9}")
                            .status())
                    .isEqualTo(503);
        }
    }

    @RestController
    static class OkController {
        @GetMapping("/{name}")
        String returnOk() {
            return "ok";
        }
    }

    @Test
    void resetFindsBucketOfTierWithOverriddenWindow() {
        try (TestApp isolatedApp =
                startApp("ratelimit.limits.plans.tier='pro'", "ratelimit.limits.plans.tiers.pro=1")) {
            isolatedApp
                    .getHttpClient()
                    .sendRequest("POST", BASE_PATH + "plans", "{\"tier\": \"pro\", \"window\": \"1d\"}");
            assertThat(isolatedApp.getHttpClient().collectStatuses(2, "/plans", "X-Key", "a"))
                    .containsExactly(200, 429);

            assertThat(readOkResponse(
                            isolatedApp.getHttpClient().sendRequest("DELETE", BASE_PATH + "plans/bucket?key=a", null),
                            "$"))
                    .containsEntry("found", true);
            assertThat(isolatedApp.getHttpClient().collectStatuses(2, "/plans", "X-Key", "a"))
                    .containsExactly(200, 429);
        }
    }
}
