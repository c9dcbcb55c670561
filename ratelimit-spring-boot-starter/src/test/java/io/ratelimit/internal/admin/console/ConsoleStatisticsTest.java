package io.ratelimit.internal.admin.console;

import static io.ratelimit.internal.telemetry.traffic.ConsoleApps.buildConsoleUrl;
import static io.ratelimit.internal.telemetry.traffic.TestCluster.defineLimit;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.telemetry.traffic.ConsoleApps;
import io.ratelimit.internal.telemetry.traffic.TestCluster;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.openqa.selenium.By;
import org.openqa.selenium.Keys;

/**
 * Tests the statistics that the console shows in a real browser for traffic on two instances, in cases where a sum of
 * the requested permits would be incorrect.
 */
@Tag("server")
class ConsoleStatisticsTest {
    private static Browser browser;
    private static TestCluster cluster;

    @BeforeAll
    static void startCluster() {
        cluster = new TestCluster(
                2,
                defineLimit("tokens", "limit=1200", "window=month", "show-key=true"),
                defineLimit("payments", "limit=5", "window=1m", "tiers.pro=100"),
                defineLimit("sliding", "limit=100", "window=1m", "algorithm=sliding-window"),
                defineLimit("hourly", "limit=1000", "window=1h"),
                defineLimit("refreshed", "limit=100", "window=1h"));
        browser = new Browser();
        browser.installManualClock();
    }

    @AfterAll
    static void stopCluster() {
        browser.close();
        cluster.close();
    }

    @AfterEach
    void assertNoConsoleErrors() {
        assertThat(browser.getConsoleErrors()).isEmpty();
    }

    private static void sendCalls(int callCount, String limitName, String tier, String key) {
        IntStream.range(0, callCount)
                .forEach(index -> cluster.getInstance(index % 2)
                        .createRequest(limitName, key)
                        .tier(tier)
                        .tryAcquire());
    }

    private static void openPage(TestCluster targetCluster, String route) {
        targetCluster.publishStatistics();
        browser.openPage(buildConsoleUrl(targetCluster.getInstance(0), route));
    }

    private static void simulateLimit(String limitName, int limit) {
        openPage(cluster, "limit/" + limitName);
        browser.typeText("tried", String.valueOf(limit), Keys.ENTER);
    }

    @Test
    void usesSettledCostsNetOfRefunds() {
        for (int i = 0; i < 14; i++) {
            cluster.getInstance(i % 2)
                    .createRequest("tokens", "settler")
                    .cost(200)
                    .reserve()
                    .settle(74);
            cluster.getInstance(i % 2)
                    .createRequest("tokens", "refunder")
                    .cost(200)
                    .reserve()
                    .cancel();
        }
        simulateLimit("tokens", 1200);
        browser.waitForText(".notice", "A limit of 1,200 would have rejected 0 of 2 callers, and 0 permits");
        browser.waitForText(".callers", "Heaviest Permits used settler 1,036");
        assertThat(browser.getTexts(".callers")).noneMatch(text -> text.contains("refunder"));
    }

    @Test
    void countsNoRejectionForTwelveCorrectLogins() {
        String sharedProperties = ConsoleApps.buildSharedRedisProperties(RedisServer.getShared())
                + "ratelimit.login.enabled=true\nratelimit.trusted-proxies=none";
        try (TestApp firstInstance = ConsoleApps.startApp(Server.TOMCAT, sharedProperties);
                TestApp secondInstance = ConsoleApps.startApp(Server.TOMCAT, sharedProperties)) {
            for (TestApp app : List.of(firstInstance, secondInstance)) {
                assertThat(app.getHttpClient()
                                .collectStatuses(
                                        6,
                                        "/actuator/ratelimits",
                                        "Authorization",
                                        TestHttpClient.buildBasicAuthorization("admin", "secret")))
                        .containsOnly(200);
            }
            secondInstance.getBean(TrafficAggregator.class).publishSnapshots();
            browser.openPage(buildConsoleUrl(firstInstance, "limit/login-attempt"));
            browser.typeText("tried", "5", Keys.ENTER);
            browser.waitForText(".notice", "A limit of 5 would have rejected 0 of 1 caller, and 0 permits");
            browser.waitForText("main", "No permits were used.");
        }
    }

    @Test
    void simulatesOneTierAndExcludesCallersWithOverrides() {
        cluster.getInstance(0).countAllowed(20, "payments", "vip");
        cluster.getInstance(0)
                .getHttpClient()
                .sendRequest("POST", "/actuator/ratelimits/payments", "{\"key\": \"vip\", \"limit\": 500}");
        cluster.getInstance(0).countAllowed(30, "payments", "vip");
        sendCalls(60, "payments", "pro", "acme");
        sendCalls(9, "payments", null, "free");

        simulateLimit("payments", 5);
        browser.waitForText("main", "would have rejected 1 of 1 caller, and 4 permits", "Suggested: 9 per 1m");
        browser.driver.findElement(By.cssSelector("[name=tier] [value=pro]")).click();
        browser.waitForText("main", "would have rejected 1 of 1 caller, and 55 permits", "Suggested: 60 per 1m");
    }

    @Test
    void replaysBurstAcrossMinuteBoundary() {
        cluster.advanceClocks(Duration.ofSeconds(55));
        sendCalls(28, "sliding", null, "alice");
        cluster.advanceClocks(Duration.ofSeconds(6));
        sendCalls(28, "sliding", null, "alice");
        cluster.advanceClocks(Duration.ofSeconds(59));

        simulateLimit("sliding", 40);
        browser.waitForText("main", "would have rejected 1 of 1 caller, and 16 permits", "Suggested: 56 per 1m");
    }

    @Test
    void replaysIncompleteWindow() {
        cluster.advanceClocks(Duration.ofMinutes(12));
        List.of(120, 105, 90, 75).forEach(callCount -> sendCalls(callCount, "hourly", null, "c" + callCount));
        simulateLimit("hourly", 60);
        browser.waitForText(".notice", "would have rejected 4 of 4 callers, and 150 permits");
    }

    @Test
    void showsRecordedTimeRangeAndCallsOfStoppedInstance() {
        // In the Asia/Tokyo time zone, the current month began before the instances started.
        try (TestCluster isolatedCluster =
                new TestCluster(2, defineLimit("monthly", "limit=100", "window=month", "zone=Asia/Tokyo"))) {
            isolatedCluster.getInstance(1).countAllowed(25, "monthly", "alice");
            isolatedCluster.getInstance(1).close();
            openPage(isolatedCluster, "");
            browser.waitForText(".limits tbody tr", "25 0");
            browser.waitForText(".instances", "stopped");

            browser.clickElement("monthly");
            Object formattedStartTime =
                    browser.driver.executeScript("return formatTime(arguments[0])", TestApp.START_TIME.toString());
            browser.waitForText(
                    "main",
                    "1 caller from " + formattedStartTime.toString().replaceAll("\\s", " "),
                    "less than one window");
            browser.waitForText(".callers", " 25");
            assertThat(browser.getTexts("main").getFirst()).doesNotContain("Suggested");
        }
    }

    @Test
    void listsRejectingLimitsFirstAndMarksAnInstanceThatIsNotReporting() {
        try (TestCluster isolatedCluster = new TestCluster(
                2,
                defineLimit("a-idle", "limit=1", "window=1h"),
                defineLimit("b-quiet", "limit=9", "window=1h"),
                defineLimit("c-busy", "limit=1", "window=1h"))) {
            isolatedCluster.getInstance(1).countAllowed(2, "b-quiet", "alice");
            isolatedCluster.getInstance(1).countAllowed(2, "c-busy", "alice");
            // Only the clock of instance 0 advances, so the reports of instance 1 appear to be one minute old.
            isolatedCluster.getInstance(0).getClock().advanceTime(Duration.ofMinutes(1));
            openPage(isolatedCluster, "");
            browser.waitForText(".instances", "not reporting");
            assertThat(browser.getTexts(".limits a")).containsExactly("c-busy", "b-quiet", "a-idle");
        }
    }

    @Test
    void refreshUpdatesSizingKeepsFocusAndClearsStaleResult() {
        sendCalls(4, "refreshed", null, "alice");
        openPage(cluster, "limit/refreshed");
        browser.waitForText("main", "Suggested: 4 per 1h");
        browser.clickElement("Stop limiting");
        browser.confirmDialog();
        browser.waitForText("#outcome", "refreshed is in shadow mode");

        browser.waitForText("main", "Drop overrides");
        browser.advanceClock(Duration.ofSeconds(5));
        sendCalls(6, "refreshed", null, "alice");
        cluster.publishStatistics();
        browser.driver.executeScript("document.querySelector('.callers a').focus()");
        browser.advanceClock(Duration.ofSeconds(30));
        browser.waitForText("main", "Suggested: 10 per 1h");
        browser.waitForText(".callers", " 10");
        assertThat(browser.getTexts(".callers a:focus")).hasSize(1);
        assertThat(browser.getTexts("#outcome")).containsExactly("");
    }
}
