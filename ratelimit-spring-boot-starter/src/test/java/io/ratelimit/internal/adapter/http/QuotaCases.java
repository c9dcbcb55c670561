package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;

/** Tests annotations, quota headers and the body of a rejection response with the default settings. */
abstract class QuotaCases extends WebCases {

    QuotaCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        definePathLimit("wide", "/both", 100);
        definePathLimit("shared", "/shared", 2);
        definePathLimit("refunded", "/bad/**", 100);
        definePathLimit("begun", "/service/refused", 100);
        definePathLimit("body", "/body", 1);
        definePathLimit("upload", "/upload", 0);
        return List.of(ApiController.class, Mailer.class, WildcardController.class, stack.corsConfiguration());
    }

    @Test
    void annotationAloneEnforcesLimitAndSendsQuotaHeaders() {
        long nowEpochSeconds = Ticker.instant(app.getClock().now()).getEpochSecond();
        List<Reply> replies = sendRequests(3, "/first");

        assertThat(replies).extracting(Reply::status).containsExactly(200, 200, 429);
        assertThat(replies).extracting(reply -> reply.getHeader(RETRY_AFTER)).containsExactly("", "", "30");
        assertThat(replies)
                .extracting(reply -> Long.parseLong(reply.getHeader("X-RateLimit-Reset")) - nowEpochSeconds)
                .containsExactly(30L, 60L, 60L);
        assertThat(replies.get(2).getHeader("RateLimit")).isEmpty();
    }

    @RepeatedTest(10)
    void rejectionBeforeBodyIsReadDoesNotBreakNextRequest() throws IOException {
        assertThat(http.postWithDelayedBody("/upload")).isEqualTo(429);
        assertThat(http.postWithDelayedBody("/closed")).isEqualTo(429);
    }

    @Test
    void missingKeyUsesSeparatePerCallerBucket() {
        assertThat(http.collectStatuses(3, "/keyed")).containsExactly(200, 200, 429);
        assertThat(getStatusesForHeaderValues("/keyed", "X-Key", "ip:127.0.0.1", "127.0.0.1"))
                .containsExactly(200, 200);
    }

    @Test
    void allPathVariableValuesShareHandlerLimit() {
        assertThat(getStatuses("/items/1", "/items/2", "/items/3")).containsExactly(200, 200, 429);
    }

    @Test
    void ignoresForwardedForWithoutTrustedProxies(CapturedOutput output) {
        assertThat(getStatusesForHeaderValues("/address", FORWARDED_FOR, "203.0.113.1", "203.0.113.2"))
                .containsExactly(200, 429);
        assertThat(output.getAll()).containsOnlyOnce("ratelimit.trusted-proxies");
    }

    @Test
    void keyFromRequestBodyLeavesBodyReadable() {
        List<Reply> replies = Stream.of("A", "A", "B")
                .map(phone -> http.sendRequest("POST", "/sms", "{\"phone\":\"" + phone + "\",\"text\":\"hi\"}"))
                .toList();

        assertThat(replies).extracting(Reply::status).containsExactly(200, 429, 200);
        assertThat(replies.get(2).body()).isEqualTo("B hi");
    }

    @Test
    void errorAndEmptyResponsesHaveQuotaHeaders() {
        assertRemainingDecrements("/throws", 500);
        assertRemainingDecrements("/empty", 204);
    }

    @Test
    void retryAfterRoundsUpToSufficientDelay() {
        assertThat(http.get("/slow").status()).isEqualTo(200);
        app.getClock().advanceTime(Duration.ofMillis(2500));
        assertThat(http.get("/slow").getHeader(RETRY_AFTER)).isEqualTo("8");
        app.getClock().advanceTime(Duration.ofMillis(7100));
        assertThat(http.get("/slow").getHeader(RETRY_AFTER)).isEqualTo("1");
        app.getClock().advanceTime(Duration.ofMillis(400));
        assertThat(http.get("/slow").status()).isEqualTo(200);
    }

    @Test
    void headersReportMostRestrictiveLimitAndRejectionRefundsPathLimit() {
        assertThat(sendRequests(3, "/both"))
                .extracting(reply -> reply.getHeader(LIMIT_HEADER) + " " + reply.getHeader(REMAINING_HEADER))
                .containsExactly("2 1", "2 0", "2 0");
        assertThat(getRemaining("wide", "127.0.0.1")).isEqualTo(98);
    }

    @Test
    void limitOnBothPathAndHandlerIsChargedOnce() {
        assertThat(http.collectStatuses(3, "/shared")).containsExactly(200, 200, 429);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/closed", "/costly?n=6"})
    void omitsRetryAfterWhenCostExceedsCapacity(String path) {
        Reply reply = http.get(path);

        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.getHeader(RETRY_AFTER)).isEmpty();
    }

    @Test
    void serviceMethodIsChargedOnEveryCall() {
        Reply reply = http.get("/service/five");

        assertThat(reply.body()).isEqualTo("3");
        assertThat(reply.getHeader(LIMIT_HEADER)).isEmpty();
    }

    @Test
    void serviceRejectionReturns429WithoutRefundingPathLimit() {
        Reply reply = http.get("/service/refused");

        assertThat(reply.status()).isEqualTo(429);
        assertThat(readJson(reply, "$.error.details")).containsEntry("resource", "never");
        assertThat(reply.getHeader(REMAINING_HEADER))
                .as("path quota header after a rejection by the service's limit")
                .isEmpty();
        assertThat(getRemaining("begun", "127.0.0.1")).isEqualTo(99);
    }

    @Test
    void failingExpressionReturns400AndAcquiresNoPermits() {
        List<Reply> replies = List.of(
                http.sendRequest("POST", "/bad/body", null), http.get("/bad/cost?n=abc"), http.get("/bad/cost?n=-5"));

        assertThat(replies).allSatisfy(reply -> {
            assertThat(reply.status()).isEqualTo(400);
            assertThat(readJson(reply, "$.error")).containsEntry("code", "INVALID_REQUEST");
            assertThat(reply.body()).contains("'bad-");
            assertThat(reply.getHeader(REMAINING_HEADER)).isEqualTo("100");
        });
        assertThat(getRemaining("refunded", "127.0.0.1")).isEqualTo(100);
        assertThat(http.get("/bad/cost?n=5").status()).isEqualTo(200);
    }

    @ParameterizedTest
    @ValueSource(strings = {"body", "annotated-body"})
    void pathAndAnnotationRejectionsHaveSameBodyAndLogNoStackTrace(String limitName, CapturedOutput output) {
        Instant now = Ticker.instant(app.getClock().now());
        int initialLogLength = output.length();
        http.get("/" + limitName);
        Reply reply = http.get("/" + limitName, "X-Request-Id", "r-1", "Accept", "text/html");

        assertThat(reply.getHeader("Content-Type")).startsWith("application/json");
        assertThat(readJson(reply, "$.error"))
                .containsOnlyKeys("code", "message", "details", "timestamp", "requestId")
                .containsEntry("code", "RATE_LIMIT_EXCEEDED")
                .containsEntry("timestamp", now.toString())
                .containsEntry("requestId", "r-1");
        assertThat(readJson(reply, "$.error.details"))
                .containsOnlyKeys("resource", "limit", "remaining", "resetTime", "bucketId")
                .containsEntry("resource", limitName)
                .containsEntry("limit", 1)
                .containsEntry("remaining", 0)
                .containsEntry("resetTime", now.plusSeconds(60).toString());
        assertThat(reply.body()).doesNotContain("127.0.0.1");
        assertThat(output.getAll().substring(initialLogLength)).doesNotContain("Exception", "\tat ");
    }

    @Test
    void annotationRejectionHasCorsHeaders() {
        assertRejectionHasCorsHeaders("/cors/annotated");
    }

    record Sms(String phone, String text) {}

    static class Mailer {
        @RateLimited(limit = 3, window = "1m")
        public void sendMail() {}

        @RateLimited(name = "never", limit = 0, window = "1m")
        public void callWithZeroLimit() {}
    }

    @RestController
    static class ApiController {
        private final Mailer mailer;

        ApiController(Mailer mailer) {
            this.mailer = mailer;
        }

        @GetMapping("/first")
        @RateLimited(limit = 2, window = "1m")
        public void getWithDefaults() {}

        @GetMapping("/keyed")
        @RateLimited(key = "header('X-Key')", limit = 2, window = "1m")
        public void getWithHeaderKey() {}

        @GetMapping("/items/{id}")
        @RateLimited(limit = 2, window = "1m")
        public void getItem(@PathVariable String id) {}

        @GetMapping("/address")
        @RateLimited(key = "ip", limit = 1, window = "1m")
        public void getWithIpKey() {}

        @PostMapping("/sms")
        @RateLimited(key = "#body.phone", limit = 1, window = "1m")
        public String sendSms(@RequestBody Sms body) {
            return body.phone() + " " + body.text();
        }

        @GetMapping("/throws")
        @RateLimited(limit = 4, window = "1m")
        public void throwException() {
            throw new IllegalStateException("Injected failure");
        }

        @GetMapping("/empty")
        @ResponseStatus(HttpStatus.NO_CONTENT)
        @RateLimited(limit = 4, window = "1m")
        public void getNoContent() {}

        @GetMapping("/slow")
        @RateLimited(limit = 1, window = "10s")
        public void getWithSlowRefill() {}

        @GetMapping("/both")
        @RateLimited(limit = 2, window = "1m")
        public void getWithTwoLimits() {}

        @GetMapping("/shared")
        @RateLimited(name = "shared", key = "ip")
        public void getWithSharedLimit() {}

        @RequestMapping("/closed")
        @RateLimited(limit = 0, window = "1m")
        public void handleWithZeroLimit() {}

        @GetMapping("/costly")
        @RateLimited(cost = "#n", limit = 5, window = "1m")
        public void getWithCost(@RequestParam int n) {}

        @PostMapping("/bad/body")
        @RateLimited(name = "bad-body", key = "#body.phone", limit = 5, window = "1m")
        public void postWithInvalidKey(@RequestBody(required = false) Sms body) {}

        @GetMapping("/bad/cost")
        @RateLimited(name = "bad-cost", cost = "param('n')", limit = 5, window = "1m")
        public void getWithInvalidCost() {}

        @GetMapping("/annotated-body")
        @RateLimited(name = "annotated-body", limit = 1, window = "1m")
        public void getRejectionBody() {}

        @PostMapping("/cors/annotated")
        @RateLimited(limit = 2, window = "1m")
        public void postCrossOrigin() {}

        @GetMapping("/service/refused")
        public void callRejectedService() {
            mailer.callWithZeroLimit();
        }

        @GetMapping("/service/five")
        public String sendFiveMails() {
            return String.valueOf(
                    IntStream.range(0, 5).filter(i -> trySendMail()).count());
        }

        private boolean trySendMail() {
            try {
                mailer.sendMail();
                return true;
            } catch (RateLimitExceededException e) {
                return false;
            }
        }
    }
}
