package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.test.AutoConfigureRateLimits;
import io.ratelimit.test.RateLimitTester;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.web.server.LocalServerPort;

/** Tests the sample with its default configuration, the memory store and a clock that the tests advance. */
@SpringBootTest(
        webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT,
        properties = "spring.datasource.url=jdbc:h2:mem:payments")
@AutoConfigureRateLimits
class PaymentsApplicationTest {

    @Autowired
    private RateLimitTester tester;

    @Autowired
    private SmsSender sms;

    private TestHttpClient http;

    @BeforeEach
    void createHttpClient(@LocalServerPort int port) {
        http = new TestHttpClient(port);
    }

    @Test
    void chargesStreamActualCostAndResetsUsageOnBillingDay() {
        Reply reply = http.sendRequest("POST", "/generate?prompt=to+be&maxTokens=500", null, "X-Customer", "globex");
        assertThat(reply.body()).isEqualTo("to be ".repeat(5));
        assertThat(http.get("/usage", "X-Customer", "globex").body())
                .contains("\"limit\":250000", "\"used\":12,", "-15T00:00:00Z");

        tester.exhaust("tokens", "globex");
        assertThat(http.sendRequest("POST", "/generate?prompt=a", null, "X-Customer", "globex")
                        .body())
                .contains("\"resource\":\"tokens\"");
        tester.advance(Duration.ofDays(31));
        assertThat(http.get("/usage", "X-Customer", "globex").body()).contains("\"used\":0,");
    }

    @Test
    void concurrencyPermitsDoNotExpireWhileStreamsRun() {
        tester.exhaust("generations", "acme");
        tester.advance(Duration.ofHours(1));

        assertThat(http.sendRequest("POST", "/generate?prompt=a", null, "X-Customer", "acme")
                        .getHeader("Retry-After"))
                .isEqualTo("1");
        assertThat(http.get("/v3/api-docs").body())
                .contains("3 at a time", "1000 per calendar month", "a limit of its own");
    }

    @Test
    void allowsFivePaymentsPerCustomerThenOneEveryTwelveSeconds() {
        assertThat(IntStream.range(0, 5).map(i -> sendPayment(42, "").status())).containsOnly(200);

        Reply rejectedReply = sendPayment(42, "");
        assertThat(rejectedReply.status()).isEqualTo(429);
        assertThat(rejectedReply.getHeader("Retry-After")).isEqualTo("12");
        assertThat(rejectedReply.body()).contains("\"resource\":\"payments\"");
        assertThat(sendPayment(43, "").status()).isEqualTo(200);

        tester.advance(Duration.ofSeconds(12));
        assertThat(sendPayment(42, "").status()).isEqualTo(200);
    }

    @Test
    void preservesUsageWhenCustomerChangesPlan(@Autowired Plans plans) {
        assertThat(IntStream.range(0, 6).map(i -> sendPayment(777, "").status()))
                .endsWith(200, 429);

        plans.changePlan("777", "plus");
        Reply reply = sendPayment(777, "");
        assertThat(reply.getHeader("X-RateLimit-Limit")).isEqualTo("20");
        assertThat(reply.getHeader("X-RateLimit-Remaining")).isEqualTo("14");
    }

    @Test
    void servesSwaggerUiAndListsLimitsInOpenApiDocument() {
        assertThat(http.get("/swagger-ui/index.html").body()).contains("Swagger UI");

        String document = http.get("/v3/api-docs").body();
        Object paymentOperation = JsonPath.read(document, "$.paths['/customers/{customer}/payments'].post");
        assertThat(paymentOperation.toString()).contains("429", "X-RateLimit-Limit", "global", "plus", "pro");
        assertThat(JsonPath.<Object>read(document, "$.paths['/api/totals'].get").toString())
                .contains("429", "api-quota");
    }

    @Test
    void rejectsNonPositivePaymentAmount() {
        assertThat(http.sendRequest("POST", "/customers/42/payments?cents=0", null)
                        .status())
                .isEqualTo(400);
    }

    @Test
    void allCustomersShareGatewayLimit() {
        assertThat(IntStream.range(0, 100)
                        .map(customer -> sendPayment(customer, "").status()))
                .containsOnly(200);

        Reply rejectedReply = sendPayment(100, "");
        assertThat(rejectedReply.status()).isEqualTo(429);
        assertThat(rejectedReply.body()).contains("\"resource\":\"gateway\"");
    }

    @Test
    void receiptWaitsUpToMaxWaitAndItsRejectionDoesNotFailPayment() {
        long initialSentCount = sms.getSentCount();
        tester.exhaust("sms");

        tester.advance(Duration.ofMillis(499));
        assertThat(sendPayment(42, "&phone=0").body()).contains("\"receiptSent\":false");

        tester.advance(Duration.ofMillis(2));
        CompletableFuture<Reply> pendingReply = CompletableFuture.supplyAsync(() -> sendPayment(42, "&phone=0"));
        await().until(() -> tester.waiting() == 1);
        assertThat(sms.getSentCount()).isEqualTo(initialSentCount);

        tester.advance(Duration.ofMillis(499));
        assertThat(pendingReply.join().body()).contains("\"receiptSent\":true");
        assertThat(sms.getSentCount()).isEqualTo(initialSentCount + 1);
    }

    @Test
    void allowsFiveFailedLoginsPerAddressDespiteForgedForwardedFor(@Autowired DemoUsers users) {
        String password = users.password;

        assertThat(IntStream.range(0, 10).map(i -> attemptLogin(password, 0))).containsOnly(200);
        assertThat(IntStream.rangeClosed(1, 6).map(i -> attemptLogin("wrong", i)))
                .containsExactly(401, 401, 401, 401, 401, 429);
        assertThat(attemptLogin(password, 7)).isEqualTo(429);
    }

    @Test
    void allowsThousandCallsPerHourPerApiKeyAndPerCaller(@Autowired DemoTokens tokens) {
        String aliceAuthorization = "Bearer " + tokens.issueToken("alice");
        tester.advance(Duration.ofMinutes(59));
        assertThat(http.collectStatuses(1000, "/api/totals", "X-Api-Key", "a")).containsOnly(200);

        Reply rejectedReply = http.get("/api/totals", "X-Api-Key", "a", "Authorization", aliceAuthorization);
        assertThat(rejectedReply.status()).isEqualTo(429);
        assertThat(rejectedReply.getHeader("Retry-After")).isEqualTo("60");
        assertThat(http.get("/api/totals", "X-Api-Key", "b").body()).contains("\"resource\":\"global\"");
        assertThat(http.get("/api/totals", "X-Api-Key", "b", "Authorization", aliceAuthorization)
                        .status())
                .isEqualTo(200);

        tester.advance(Duration.ofMinutes(1));
        assertThat(http.get("/api/totals", "X-Api-Key", "a", "Authorization", aliceAuthorization)
                        .getHeader("X-RateLimit-Remaining"))
                .isEqualTo("999");
    }

    @Test
    void reportsHealthyWithoutRedisAndListsLimits() {
        assertThat(http.get("/actuator/health").status()).isEqualTo(200);
        assertThat(http.get("/actuator/ratelimits").body())
                .contains("memory", "\"payments\"", "\"gateway\"", "\"sms\"", "\"login-attempt\"", "\"api-quota\"");
    }

    @Test
    void outboundCallWaitsForPermitAndReturns503WhilePaused(@Autowired RateLimiter limiter) {
        tester.exhaust("rates-provider", "127.0.0.1");
        CompletableFuture<Reply> pendingReply = http.sendRequestAsync("GET", "/rates", null);
        await().until(() -> tester.waiting() == 1);
        tester.advance(Duration.ofMillis(1100));
        assertThat(pendingReply.join().body()).isEqualTo("1.08");
        limiter.request("rates-provider", "127.0.0.1").pause(Duration.ofSeconds(30));
        assertThat(http.get("/rates").status()).isEqualTo(503);
    }

    private Reply sendPayment(int customer, String extraQuery) {
        return http.sendRequest("POST", "/customers/" + customer + "/payments?cents=500" + extraQuery, null);
    }

    private int attemptLogin(String password, int forgedHostNumber) {
        return http.sendRequest(
                        "POST", "/login?password=" + password, null, "X-Forwarded-For", "192.0.2." + forgedHostNumber)
                .status();
    }
}
