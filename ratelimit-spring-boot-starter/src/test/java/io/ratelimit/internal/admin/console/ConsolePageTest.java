package io.ratelimit.internal.admin.console;

import static io.ratelimit.internal.telemetry.traffic.ConsoleApps.buildConsoleUrl;
import static io.ratelimit.internal.telemetry.traffic.ConsoleApps.sendRequests;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.telemetry.traffic.ConsoleApps;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.openqa.selenium.By;
import org.openqa.selenium.Dimension;
import org.openqa.selenium.Keys;

/** Tests the console's pages in a real browser, with one Spring MVC instance and one WebFlux instance. */
@Tag("server")
class ConsolePageTest {
    private static final String HTML_PAYLOAD = "<img src=x onerror=\"document.title='run'\"></script>&amp;";

    private static Browser browser;
    private final List<TestApp> apps = new ArrayList<>();

    @BeforeAll
    static void openBrowser() {
        browser = new Browser();
    }

    @AfterAll
    static void closeBrowser() {
        if (browser != null) {
            browser.close();
        }
    }

    @AfterEach
    void stopApps() {
        browser.driver.get("about:blank");
        apps.forEach(TestApp::close);
        assertThat(browser.getConsoleErrors()).isEmpty();
    }

    private TestApp startApp(Server server, String... properties) {
        apps.add(ConsoleApps.startApp(server, properties));
        return apps.getLast();
    }

    @Test
    void showsRejectingLimitsTopCallersAndSuggestedLimit() {
        String clusterProperties = ConsoleApps.buildSharedRedisProperties(RedisServer.getShared());
        TestApp mvcApp = startApp(Server.TOMCAT, clusterProperties);
        TestApp webFluxApp = startApp(Server.NETTY, clusterProperties);
        for (TestApp app : apps) {
            sendRequests(app, 4, "orders", HTML_PAYLOAD);
            sendRequests(app, 1, "orders", "bob");
            sendRequests(app, 5, "search", "secret-key");
            sendRequests(app, 1, "search", "other-secret");
        }
        webFluxApp.getBean(TrafficAggregator.class).publishSnapshots();

        browser.openPage(buildConsoleUrl(mvcApp, ""));
        browser.waitForText(".tile", "Limits rejecting 1 of 2", "Store Healthy redis", "Instances 2");
        browser.waitForText(
                ".limits tbody tr", "ordersrejecting now 3 per 1h, by param('customer') 5 5", "8 in shadow");
        assertThat(browser.driver.findElement(By.cssSelector(".limits svg")).getAccessibleName())
                .isEqualTo("5 allowed, 0 would be rejected, 5 rejected");
        assertThat(browser.getTexts(".instances tbody tr")).hasSize(2);

        browser.clickElement("orders");
        browser.waitForText(
                ".callers",
                "Heaviest Permits used " + HTML_PAYLOAD + " 3 bob 2",
                "Most rejected Calls " + HTML_PAYLOAD + " 5");
        assertThat(browser.getTexts("main img")).isEmpty();
        browser.waitForText("h2", "Callers in the last 10 minutesestimate");

        browser.openPage(buildConsoleUrl(mvcApp, "limit/search"));
        browser.waitForText(
                ".callers",
                mvcApp.getBean(LimitRegistry.class).findLimit("search").computeBucketId("secret-key", false) + " 10");
        browser.waitForText(".histogram tbody tr", "2 1\n3–4 0\n5–8 0\n9–16 1");
        browser.waitForText("main", "Suggested: 10 per 1h");
        assertThat(browser.driver.getPageSource()).doesNotContain("secret");
        browser.typeText("tried", "4", Keys.ENTER);
        browser.waitForText(".notice", "A limit of 4 would have rejected 1 of 2 callers, and 6 permits");
        browser.typeText("tried", "many", Keys.ENTER);
        browser.waitForText(".error", "'many'");
    }

    @Test
    void resetsRaisesAndBlocksCallerThenUndoesBlock() {
        String clusterProperties = ConsoleApps.buildSharedRedisProperties(RedisServer.getShared());
        TestApp mvcApp = startApp(Server.TOMCAT, clusterProperties);
        TestApp webFluxApp = startApp(Server.NETTY, clusterProperties);
        sendRequests(webFluxApp, 3, "orders", HTML_PAYLOAD);
        String rejectionBody = webFluxApp
                .getHttpClient()
                .get(ConsoleApps.buildRequestPath(webFluxApp, "orders", HTML_PAYLOAD))
                .body();

        browser.openPage(buildConsoleUrl(mvcApp, "caller"));
        browser.waitForText("select", "orders");
        browser.typeText("caller", "HTTP/1.1 429\n\n" + rejectionBody);
        browser.clickElement("Look up");
        browser.waitForText(".tile", "Used up", "Remaining 0", "3 per 1h from ratelimit.limits.orders");

        browser.clickElement("Reset");
        browser.clickElement("Cancel");
        assertThat(sendRequests(mvcApp, 1, "orders", HTML_PAYLOAD)).containsExactly(429);
        browser.clickElement("Reset");
        browser.confirmDialog();
        browser.waitForText(".tile", "Remaining 3");
        webFluxApp.getClock().advanceTime(Duration.ofSeconds(1));
        mvcApp.getClock().advanceTime(Duration.ofSeconds(1));
        assertThat(sendRequests(mvcApp, 4, "orders", HTML_PAYLOAD)).containsExactly(200, 200, 200, 429);

        browser.clickElement("Raise");
        browser.typeText("limit", "lots", Keys.ENTER);
        browser.waitForText("dialog .error", "'lots'");
        browser.typeText("limit", "5");
        browser.typeText("reason", HTML_PAYLOAD);
        browser.confirmDialog();
        browser.waitForText(".tile", "5 per 1h", "for this caller");
        webFluxApp.getBean(PolicyService.class).refreshPolicies();
        assertThat(sendRequests(webFluxApp, 1, "orders", HTML_PAYLOAD)).containsExactly(200);

        browser.clickElement("Block");
        browser.confirmDialog();
        browser.waitForText(".tile", "Blocked");
        webFluxApp.getBean(PolicyService.class).refreshPolicies();
        assertThat(sendRequests(webFluxApp, 1, "orders", HTML_PAYLOAD)).containsExactly(429);

        browser.openPage(buildConsoleUrl(webFluxApp, "history"));
        browser.waitForText(".changes li", "→ blocked", "no policy → limit 5", "admin, ", HTML_PAYLOAD);
        assertThat(browser.getTexts("main img")).isEmpty();
        browser.clickElement("Undo");
        browser.confirmDialog();
        assertThat(sendRequests(webFluxApp, 2, "orders", HTML_PAYLOAD)).containsExactly(200, 429);

        browser.clickElement("Find a caller");
        browser.waitForText("select", "orders");
        browser.typeText("caller", HTML_PAYLOAD);
        browser.clickElement("Look up");
        browser.waitForText(".tile", "Used up", "5 per 1h");
        assertThat(browser.driver.getCurrentUrl()).matches(".*#/caller/orders/[0-9a-f]{32}");
    }

    @Test
    void stopLimitingAppliesClusterWideOrLocallyWhenRepositoryIsDown() {
        RedisServer redis = RedisServer.start();
        String clusterProperties = ConsoleApps.buildSharedRedisProperties(redis)
                + "ratelimit.redis.timeout=1s\nratelimit.on-store-failure=deny";
        TestApp mvcApp;
        TestApp webFluxApp;
        try (redis) {
            mvcApp = startApp(Server.TOMCAT, clusterProperties);
            webFluxApp = startApp(Server.NETTY, clusterProperties);
            browser.openPage(buildConsoleUrl(mvcApp, "limit/orders"));
            browser.clickElement("Stop limiting");
            browser.confirmDialog();
            webFluxApp.getBean(PolicyService.class).refreshPolicies();
            assertThat(sendRequests(webFluxApp, 5, "orders", "bob")).containsOnly(200);
            browser.clickElement("Drop overrides");
            browser.confirmDialog();
            webFluxApp.getBean(PolicyService.class).refreshPolicies();
            assertThat(sendRequests(webFluxApp, 1, "orders", "bob")).containsExactly(429);
        }

        browser.clickElement("Stop limiting");
        browser.confirmDialog();
        browser.waitForText("#outcome", "this instance alone");
        browser.waitForText("main", "Source of its mode: this instance alone", "Stop limiting");
        assertThat(sendRequests(mvcApp, 5, "orders", "bob")).containsOnly(200);
        assertThat(sendRequests(webFluxApp, 1, "orders", "bob")).doesNotContain(200);
        browser.clickElement("Overview");
        browser.waitForText(
                "main",
                "Store Degraded",
                "Policies Degraded",
                "these statistics cover only this instance",
                "In shadow mode there alone: orders");
    }

    @ParameterizedTest
    @CsvSource({
        "TOMCAT, server.servlet.context-path=/shop",
        "TOMCAT, management.server.port=0",
        "TOMCAT, spa=true",
        "NETTY, spring.webflux.base-path=/shop",
        "NETTY, management.server.port=0"
    })
    void keyboardWriteWorksWithCustomPathPortOrCsrfMode(Server server, String property) {
        // Every server on the test class path defines the same beans for the management port.
        String separatePortProperties =
                "management.server.address=127.0.0.1\nspring.main.allow-bean-definition-overriding=true";
        TestApp app = startApp(server, property, property.startsWith("management") ? separatePortProperties : "");
        browser.openPage(buildConsoleUrl(app, "limit/orders"));
        browser.waitForText("main", "No calls in the last hour", "Nothing has been changed");
        browser.driver.findElement(By.name("Stop limiting")).sendKeys(Keys.ENTER);
        browser.driver.switchTo().activeElement().sendKeys(Keys.ENTER);
        browser.waitForText("#outcome", "orders is in shadow mode");
        assertThat(sendRequests(app, 5, "orders", "bob")).containsOnly(200);
    }

    @Test
    void showsReadOnlySignedOutAndOfflineStatesAndFitsNarrowViewport() {
        String limitProperties = IntStream.range(2, 500)
                .mapToObj(i ->
                        "ratelimit.limits.a-rather-long-name-for-limit-%d.limit=5\nratelimit.limits.a-rather-long-name-for-limit-%<d.window=1m"
                                .formatted(i))
                .collect(Collectors.joining("\n"));
        TestApp app = startApp(Server.TOMCAT, "management.endpoint.ratelimits.access=read-only", limitProperties);
        browser.driver.manage().window().setSize(new Dimension(360, 700));
        browser.openPage(buildConsoleUrl(app, ""));
        browser.waitUntil(() -> assertThat(browser.getTexts(".limits tbody tr")).hasSize(500));
        assertThat(browser.driver.executeScript("return document.documentElement.scrollWidth <= innerWidth"))
                .isEqualTo(true);
        browser.driver.manage().window().setSize(new Dimension(1200, 900));

        browser.clickElement("orders");
        browser.waitForText("#access", "Read-only");
        browser.waitForText("button:disabled", "Stop limiting");
        browser.driver.manage().deleteAllCookies();
        browser.clickElement("History");
        browser.waitForText(".error", "You are not signed in");
        browser.waitForText("#access", "Not signed in", "Sign in");
        app.close();
        browser.clickElement("Overview");
        browser.waitForText(".error", "The application did not answer");
    }
}
