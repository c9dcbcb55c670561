package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;

/**
 * Tests custom exception handlers in an application that uses IETF rate limit headers and Spring's forwarded header
 * support.
 */
abstract class CustomExceptionHandlerCases extends WebCases {

    CustomExceptionHandlerCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties(
                "ratelimit.headers=ietf",
                "ratelimit.error-format=problem",
                "server.forward-headers-strategy=framework");
        definePathLimit("handled", "/local/path,/advised/path,/advised/csv,/elsewhere", 1, "key=param('k')");
        definePathLimit("ietf", "/ietf", 2);
        definePathLimit("forwarded", "/forwarded", 1);
        definePathLimit("invalid", "/invalid", 1, "cost=param('n')");
        return List.of(
                LocalHandlerController.class,
                AdvisedController.class,
                RejectionAdvice.class,
                CatchAllAdvice.class,
                WildcardController.class);
    }

    @ParameterizedTest
    @CsvSource({
        "/local/path, local",
        "/local/annotated, local",
        "/advised/path, advice",
        "/advised/annotated, advice",
        "/advised/csv, advice",
        "/elsewhere, advice"
    })
    void nearestHandlerForRateLimitExceptionWritesBody(String path, String expectedHandler) {
        Reply reply = sendRequests(2, path + "?k=" + path).get(1);

        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.getHeader(RETRY_AFTER)).isEqualTo("60");
        assertThat(readJson(reply, "$")).isEqualTo(Map.of("by", expectedHandler));
    }

    @Test
    void exceptionWithoutSpecificHandlerKeepsDefaultBody() {
        Reply reply = http.get("/invalid?n=x");

        assertThat(reply.getHeader("Content-Type")).startsWith("application/problem+json");
        assertThat(readJson(reply, "$")).containsEntry("status", 400).containsEntry("code", "INVALID_REQUEST");
    }

    @Test
    void ietfHeadersReplaceXRateLimitHeaders() {
        List<Reply> replies = sendRequests(3, "/ietf");

        assertThat(replies)
                .extracting(reply -> reply.getHeader("RateLimit"))
                .containsExactly(
                        "\"ietf\";r=1;t=30;a=1;w=30", "\"ietf\";r=0;t=30;a=0;w=30", "\"ietf\";r=0;t=30;a=0;w=30");
        assertThat(replies)
                .extracting(reply -> reply.getHeader("RateLimit-Policy"))
                .containsOnly("\"ietf\";q=2;w=60");
        assertThat(replies).extracting(reply -> reply.getHeader(LIMIT_HEADER)).containsOnly("");
    }

    @Test
    void clientCannotSpoofAddressWithFrameworkStrategy() {
        assertThat(getStatusesForHeaderValues(
                        "/forwarded",
                        FORWARDED_FOR,
                        "198.51.100.1, 203.0.113.1",
                        "198.51.100.2, 203.0.113.1, 192.168.0.1",
                        "198.51.100.2, 203.0.113.2"))
                .containsExactly(200, 429, 200);
        assertThat(http.collectStatuses(1, "/forwarded", FORWARDED_FOR, "203.0.113.1", "Forwarded", "for=198.51.100.9"))
                .containsExactly(429);
    }

    @RestController
    static class LocalHandlerController {
        @GetMapping("/local/path")
        public void getWithPathLimit() {}

        @GetMapping("/local/annotated")
        @RateLimited(limit = 1, window = "1m")
        public void getWithAnnotation() {}

        @ExceptionHandler(RateLimitExceededException.class)
        public Map<String, String> handleRejection() {
            return Map.of("by", "local");
        }
    }

    @RestController
    static class AdvisedController {
        @GetMapping("/advised/path")
        public void getWithPathLimit() {}

        @GetMapping(path = "/advised/csv", produces = "text/csv")
        public String getCsv() {
            return "a,b";
        }

        @GetMapping("/advised/annotated")
        @RateLimited(limit = 1, window = "1m")
        public void getWithAnnotation() {}

        @ExceptionHandler(RuntimeException.class)
        public ResponseEntity<String> handleAnyException() {
            return ResponseEntity.internalServerError().body("caught");
        }
    }

    @RestControllerAdvice
    static class RejectionAdvice {
        @ExceptionHandler(RateLimitExceededException.class)
        Map<String, String> handleRejection() {
            return Map.of("by", "advice");
        }
    }
}
