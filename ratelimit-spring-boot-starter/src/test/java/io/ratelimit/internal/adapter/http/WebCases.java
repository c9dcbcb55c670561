package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;

/** Base class for tests that share one application. Each test uses separate limits, so test order is irrelevant. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@ExtendWith(OutputCaptureExtension.class)
public abstract class WebCases {

    protected static final String LIMIT_HEADER = "X-RateLimit-Limit";
    protected static final String REMAINING_HEADER = "X-RateLimit-Remaining";
    protected static final String RETRY_AFTER = "Retry-After";
    protected static final String FORWARDED_FOR = "X-Forwarded-For";

    protected final WebStack stack;
    protected TestApp app;
    protected TestHttpClient http;
    private final List<String> properties = new ArrayList<>();

    protected WebCases(WebStack stack) {
        this.stack = stack;
        properties.addAll(stack.properties());
    }

    /** Sets the properties, and returns the application's classes. */
    protected abstract List<Class<?>> configureApp();

    @BeforeAll
    void startApp() {
        List<Class<?>> classes = new ArrayList<>(configureApp());
        classes.add(stack.serverConfiguration());
        app = classes.contains(stack.securityConfiguration())
                ? TestApp.startSecuredApp(classes, properties)
                : TestApp.start(classes, properties);
        http = app.getHttpClient();
    }

    @AfterAll
    void stopApp() {
        app.close();
    }

    protected final void addProperties(String... additionalProperties) {
        properties.addAll(List.of(additionalProperties));
    }

    /** Declares a limit on {@code paths} that allows {@code limit} requests per minute. */
    protected final void definePathLimit(String limitName, String paths, int limit, String... attributes) {
        Stream.concat(Stream.of("paths=" + paths, "limit=" + limit, "window=1m"), Stream.of(attributes))
                .forEach(attribute -> addProperties("ratelimit.limits." + limitName + "." + attribute));
    }

    protected final long getRemaining(String limitName, String key) {
        return app.getBean(RateLimiter.class).peek(limitName, key).remaining();
    }

    protected final List<Integer> getStatuses(String... paths) {
        return Stream.of(paths).map(path -> http.get(path).status()).toList();
    }

    /** Sends one request for each element of {@code headerValues}, and returns the response statuses. */
    protected final List<Integer> getStatusesForHeaderValues(String path, String headerName, String... headerValues) {
        return Stream.of(headerValues)
                .map(value -> http.get(path, headerName, value).status())
                .toList();
    }

    protected final List<Reply> sendRequests(int requestCount, String path, String... headers) {
        return IntStream.range(0, requestCount)
                .mapToObj(i -> http.get(path, headers))
                .toList();
    }

    protected static Map<String, Object> readJson(Reply reply, String jsonPath) {
        return JsonPath.read(reply.body(), jsonPath);
    }

    /** Asserts that each request decrements the remaining permits. The limit on {@code path} must be 4. */
    protected final void assertRemainingDecrements(String path, int expectedStatus) {
        assertThat(sendRequests(5, path))
                .extracting(reply -> reply.status() + " " + reply.getHeader(REMAINING_HEADER))
                .containsExactly(
                        expectedStatus + " 3",
                        expectedStatus + " 2",
                        expectedStatus + " 1",
                        expectedStatus + " 0",
                        "429 0");
    }

    /**
     * Asserts that a rejection response has CORS headers. The limit on {@code path} must be 2, and the web stack's CORS
     * configuration must cover {@code path}.
     */
    protected final void assertRejectionHasCorsHeaders(String path) {
        for (int expectedStatus : List.of(200, 200, 429)) {
            Reply preflight = http.sendRequest(
                    "OPTIONS", path, null, "Origin", WebStack.ORIGIN, "Access-Control-Request-Method", "POST");
            assertThat(preflight.status()).isEqualTo(200);
            assertThat(preflight.getHeader(REMAINING_HEADER)).isEmpty();

            Reply reply = http.sendRequest("POST", path, null, "Origin", WebStack.ORIGIN);
            assertThat(reply.status()).isEqualTo(expectedStatus);
            assertThat(reply.getHeader("Access-Control-Allow-Origin")).isEqualTo(WebStack.ORIGIN);
            assertThat(reply.getHeader("Access-Control-Expose-Headers").split("[ ,|]+"))
                    .containsOnlyOnce("X-App", LIMIT_HEADER, REMAINING_HEADER, "X-RateLimit-Reset", RETRY_AFTER);
        }
    }

    /** Handles every path that no other controller maps. */
    @RestController
    public static class WildcardController {
        @RequestMapping("/**")
        String handleAnyRequest() {
            return "ok";
        }
    }

    @RestControllerAdvice
    @Order(Ordered.HIGHEST_PRECEDENCE)
    public static class CatchAllAdvice {
        @ExceptionHandler(Exception.class)
        ResponseEntity<String> handleAnyException() {
            return ResponseEntity.internalServerError().body("caught");
        }
    }
}
