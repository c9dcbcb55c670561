package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.webmvc.test.autoconfigure.AutoConfigureMockMvc;
import org.springframework.mock.web.MockHttpServletRequest;
import org.springframework.test.web.servlet.assertj.MockMvcTester;

/**
 * Tests of {@link RateLimitTester} that apply to both the memory store and Redis. Each repeated test fails if state
 * from its first repetition leaks into the second.
 */
@SpringBootTest(properties = "shop.api=true")
@AutoConfigureMockMvc
abstract class TesterCases {

    @Autowired
    RateLimitTester tester;

    @Autowired
    RateLimiter limiter;

    @Autowired
    private ShopReportService reportService;

    @Autowired
    private MockMvcTester mvc;

    @RepeatedTest(2)
    void eachTestStartsAtMidnightWithFullBuckets() {
        assertThat(tester.now().toString()).endsWith("T00:00:00Z");
        for (String key : List.of("short", "long".repeat(100), "")) {
            assertThat(limiter.request("reports", key)
                            .tier("unknown")
                            .cost(2)
                            .tryAcquire()
                            .allowed())
                    .isTrue();
        }
        assertThat(limiter.peek("reports", "exhausted").remaining()).isEqualTo(2);
        tester.exhaust("reports", "exhausted");
        tester.advance(Duration.ofMinutes(7));
    }

    @RepeatedTest(2)
    void runtimePoliciesAndTheirBucketsDoNotLeakBetweenTests() {
        assertThat(limiter.peek("reports", "a").limit()).isEqualTo(2);
        assertThatIllegalArgumentException().isThrownBy(() -> limiter.peek("made", "a"));

        for (String limitName : List.of("reports", "made")) {
            assertThat(mvc.post()
                            .uri("/api/v1/rate-limits")
                            .with(TesterCases::authenticateAsAdmin)
                            .contentType("application/json")
                            .content("{\"resource\": \"" + limitName
                                    + "\", \"limit\": 7, \"allTiers\": true, \"windowSeconds\": 315360000}"))
                    .hasStatus(201);
            assertThat(limiter.request(limitName, "a")
                            .tier("unknown")
                            .cost(7)
                            .tryAcquire()
                            .allowed())
                    .isTrue();
        }
    }

    private static MockHttpServletRequest authenticateAsAdmin(MockHttpServletRequest request) {
        request.setUserPrincipal(() -> "admin");
        request.addUserRole("ADMIN");
        return request;
    }

    @Test
    void exhaustedCallerIsRejectedOnEveryTier() {
        for (String plan : List.of("small", "unknown", "large")) {
            reportService.runReport(plan, plan);
            tester.exhaust("reports", plan);
            assertThatThrownBy(() -> reportService.runReport(plan, plan))
                    .isInstanceOf(RateLimitExceededException.class);
            tester.advance(Duration.ofDays(3650));
            reportService.runReport(plan, plan);
        }
    }

    @Test
    void exhaustedCallerIsRejectedUntilNextPermitOfItsTier() {
        tester.exhaust("reports", "a", "unknown");
        tester.advance(Duration.ofDays(3650 / 2 - 1));
        assertThatThrownBy(() -> reportService.runReport("a", "unknown"))
                .isInstanceOf(RateLimitExceededException.class);

        tester.advance(Duration.ofDays(1));
        reportService.runReport("a", "unknown");
    }

    @RepeatedTest(2)
    void eachTestStartsAtTheSameTimeWithNoChargeOrPause() {
        assertThat(tester.now()).isBeforeOrEqualTo(Instant.now());
        assertThat(limiter.request("reports", "charged").tier("large").usage().used())
                .isZero();
        assertThat(limiter.peek("sms", "paused").allowed()).isTrue();

        tester.advance(Duration.ofDays(400));
        limiter.request("reports", "charged").tier("large").cost(1900).charge();
        limiter.request("sms", "paused").pause(Duration.ofDays(2));
    }

    @Test
    void exhaustUsesTierResolvedFromKey() {
        tester.exhaust("plans", "free");
        tester.exhaust("plans", "enterprise");

        assertThat(limiter.request("plans", "free").usage().used()).isEqualTo(20);
        assertThat(limiter.request("plans", "enterprise").usage().used()).isEqualTo(1_000_000);
    }

    @Test
    void waitingCallResumesWhenClockAdvances() {
        tester.exhaust("sms");
        tester.advance(Duration.ofMillis(600));
        CompletableFuture<Void> pendingSend = CompletableFuture.runAsync(reportService::sendSms);
        await().until(() -> tester.waiting() == 1);
        assertThat(pendingSend).isNotDone();

        tester.advance(Duration.ofMillis(400));
        assertThat(pendingSend).succeedsWithin(Duration.ofSeconds(30));
    }

    @Test
    void exhaustReportsInvalidLimitNameOrKey() {
        assertThatIllegalArgumentException()
                .isThrownBy(() -> tester.exhaust("report", 1))
                .withMessageContainingAll("'report'", "reports");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> tester.exhaust("reports"))
                .withMessageContaining("#customer");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> tester.exhaust("reports", " "))
                .withMessageContaining("blank");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> tester.exhaust("reports", new Object()))
                .withMessageContaining("is not text");
    }
}
