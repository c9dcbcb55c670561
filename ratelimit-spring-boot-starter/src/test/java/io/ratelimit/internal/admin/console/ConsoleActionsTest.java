package io.ratelimit.internal.admin.console;

import static io.ratelimit.internal.telemetry.traffic.ConsoleApps.buildConsoleUrl;
import static io.ratelimit.internal.telemetry.traffic.ConsoleApps.sendRequests;
import static io.ratelimit.internal.telemetry.traffic.TestCluster.defineLimit;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Permit;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessList;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.policy.PolicyFactory;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.telemetry.traffic.ConsoleApps;
import java.util.Base64;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.openqa.selenium.By;
import org.openqa.selenium.Keys;
import org.openqa.selenium.interactions.Actions;

/**
 * Tests the console's write operations in a real browser. Each test makes a change on one instance, and verifies the
 * change with a request as the affected customer on another instance.
 */
@Tag("server")
class ConsoleActionsTest {
    private static final String LIMIT_PROPERTIES = String.join(
            "\n",
            defineLimit(
                    "orders",
                    "limit=5",
                    "window=1m",
                    "tier=#key.startsWith('acme') ? 'pro' : 'free'",
                    "tiers.pro=100",
                    "tiers.free=5"),
            defineLimit("search", "limit=2", "lockout=1h"),
            defineLimit("global", "key=caller", "paths=/elsewhere", "limit=10", "window=1m"),
            defineLimit("monthly", "limit=1000", "window=month"),
            defineLimit("streams", "algorithm=concurrency", "limit=3"),
            "ratelimit.limits.reports.algorithm=adaptive",
            defineLimit("shared", "paths=/search", "key='all'", "limit=1000", "window=1m"),
            "ratelimit.login.enabled=true",
            "ratelimit.trusted-proxies=none",
            "ratelimit.api.enabled=true");

    private static Browser browser;
    private static TestApp consoleInstance;
    private static TestApp otherInstance;

    @BeforeAll
    static void startCluster() {
        String redisProperties = ConsoleApps.buildSharedRedisProperties(RedisServer.getShared());
        consoleInstance = ConsoleApps.startApp(Server.TOMCAT, redisProperties, LIMIT_PROPERTIES);
        otherInstance = ConsoleApps.startApp(Server.TOMCAT, redisProperties, LIMIT_PROPERTIES);
        browser = new Browser();
    }

    @AfterAll
    static void stopCluster() {
        browser.close();
        consoleInstance.close();
        otherInstance.close();
    }

    @AfterEach
    void assertNoConsoleErrors() {
        assertThat(browser.getConsoleErrors()).isEmpty();
    }

    private static void lookUpCaller(String limitName, String callerText) {
        browser.openPage(buildConsoleUrl(consoleInstance, "caller/" + limitName));
        browser.waitForText("select", limitName);
        browser.driver.executeScript("document.querySelector('textarea').value = arguments[0]", callerText);
        browser.clickElement("Look up");
    }

    private static long countAllowedCalls(int callCount, String customer) {
        otherInstance.getBean(PolicyService.class).refreshPolicies();
        return sendRequests(otherInstance, callCount, "orders", customer).stream()
                .filter(status -> status == 200)
                .count();
    }

    private static String getBucketId(String customer) {
        return consoleInstance
                .getBean(LimitRegistry.class)
                .findLimit("orders")
                .computeBucketId(customer, false)
                .toString();
    }

    @Test
    void raiseStartsFromTierLimitOfIdleCallerAndRejectsLowerValue() {
        lookUpCaller("orders", "acme-1");
        browser.waitForText(".tile", "Full", "100 per 1m from the tier pro");
        browser.clickElement("Raise");
        browser.waitForText("dialog", "Raise the limit of “acme-1” under orders?", "They have 100 per 1m now");
        assertThat(browser.driver
                        .findElement(By.cssSelector("dialog [name=limit]"))
                        .getDomProperty("value"))
                .isEqualTo("200");
        browser.typeText("limit", "10", Keys.ENTER);
        browser.waitForText("dialog .error", "“New limit” must be above their present 100");
        browser.typeText("limit", "120");
        browser.typeText("ttl", "soon", Keys.ENTER);
        browser.waitForText("dialog .error", "“For how long”", "'soon'");
        browser.typeText("ttl", "1h");
        browser.confirmDialog();
        browser.waitForText("#outcome", "“acme-1” under orders", "120 per 1m");
        assertThat(countAllowedCalls(125, "acme-1")).isEqualTo(120);
    }

    @Test
    void idleBucketIdShowsUnknownLimitAndCanBeBlocked() {
        lookUpCaller("orders", getBucketId("acme-2"));
        browser.waitForText(".error", "could be a key or a bucket's id");
        browser.clickElement("Open it as a bucket id");
        browser.waitForText(".tile", "Limit Unknown");
        assertThat(browser.getTexts("button")).contains("Set limit").doesNotContain("Raise");
        browser.clickElement("Block");
        browser.confirmDialog();
        browser.waitForText("#outcome", "bucket " + getBucketId("acme-2") + " under orders is: blocked");
        assertThat(countAllowedCalls(1, "acme-2")).isZero();

        browser.waitForText(".tile", "Blocked");
        browser.clickElement("Reset");
        browser.waitForText("dialog", "They stay blocked");
        browser.confirmDialog();
        browser.waitForText("#outcome", "is: blocked");
        assertThat(countAllowedCalls(1, "acme-2")).isZero();

        browser.clickElement("Set limit");
        browser.typeText("limit", "1,000");
        browser.confirmDialog();
        assertThat(countAllowedCalls(110, "acme-2")).isEqualTo(110);
    }

    @Test
    void rejectsLookupOfKeyThatCannotMatch() {
        lookUpCaller("global", "alice");
        browser.waitForText(".error", "would never match", "user:<name>");
    }

    @Test
    void showsAndClearsAccountLockouts() {
        assertThat(signIn("Bob", "wrong", 6)).isEqualTo(429);
        assertThat(signIn("Bob", "secret", 1)).isEqualTo(429);

        lookUpCaller("login-attempt", "Bob");
        browser.waitForText("main", "Lock-outs of the account “Bob”", "Locked out");
        browser.clickElement("Unlock");
        browser.confirmDialog();
        browser.waitForText(".tile", "None on record");
        assertThat(signIn("Bob", "secret", 1)).isEqualTo(200);
        browser.clickElement("History");
        browser.waitForText(".changes li", "unlocked at every address");
    }

    /** Sends {@code attemptCount} login requests, and returns the status of the last response. */
    private static int signIn(String account, String password, int attemptCount) {
        String credentials = Base64.getEncoder().encodeToString((account + ":" + password).getBytes(UTF_8));
        return IntStream.range(0, attemptCount)
                .map(_ -> otherInstance
                        .getHttpClient()
                        .get("/search?customer=login", "Authorization", "Basic " + credentials)
                        .status())
                .boxed()
                .toList()
                .getLast();
    }

    @Test
    void parsesPasted429BodyWithAnyQuotesAndRejectsTruncatedBody() {
        countAllowedCalls(5, "pasted");
        String body = otherInstance
                .getHttpClient()
                .get(ConsoleApps.buildRequestPath(otherInstance, "orders", "pasted"))
                .body();
        for (String callerText :
                List.of(body.replaceAll("\"([^\"]*)\"", "“$1”"), body.replace('"', '\''), body.replace("\"", "\\\""))) {
            lookUpCaller("global", callerText);
            browser.waitForText("main h2", "orders", getBucketId("pasted"));
            browser.waitForText(".tile", "Used up");
        }
        for (String callerText :
                List.of(body.substring(0, 30), body.substring(0, body.indexOf(getBucketId("pasted")) + 20))) {
            lookUpCaller("orders", callerText);
            browser.waitForText(".error", "cannot be read");
        }
    }

    @Test
    void navigationClosesOpenDialog() {
        lookUpCaller("orders", "first");
        browser.waitForText("main h2", "“first”");
        browser.waitForText("select", "orders");
        browser.typeText("caller", "second");
        browser.clickElement("Look up");
        browser.waitForText("main h2", "“second”");
        browser.clickElement("Block");
        browser.waitForText("dialog", "Block “second” under orders?");
        browser.driver.navigate().back();
        browser.waitForText("main h2", "“first”");
        browser.waitUntil(() -> assertThat(browser.getTexts("dialog")).isEmpty());
        assertThat(countAllowedCalls(1, "first") + countAllowedCalls(1, "second"))
                .isEqualTo(2);
    }

    @Test
    void historyRecordsResetWithDiscardedUsage() {
        otherInstance.createRequest("monthly", "heavy").cost(640).tryAcquire();
        lookUpCaller("monthly", "heavy");
        browser.clickElement("Reset");
        browser.waitForText("dialog", "This discards 640 used permits");
        browser.typeText("reason", "ticket 12");
        browser.confirmDialog();
        assertThat(otherInstance
                        .createRequest("monthly", "heavy")
                        .cost(1000)
                        .tryAcquire()
                        .allowed())
                .isTrue();

        otherInstance.getBean(PolicyService.class).refreshPolicies();
        browser.openPage(buildConsoleUrl(otherInstance, "limit/monthly"));
        browser.waitForText(".changes li", "reset, which discarded 640 used permits", "admin, ", "ticket 12");
        assertThat(browser.getTexts(".changes button")).isEmpty();
    }

    @ParameterizedTest
    @CsvSource({"1h, is: blocked, 0", "soon, failed, 1"})
    void showsSaveResultAfterDialogIsClosed(String ttl, String expectedResult, long expectedAllowedCount) {
        lookUpCaller("orders", "slow-" + ttl);
        browser.clickElement("Block");
        browser.typeText("ttl", ttl);
        browser.driver.executeScript(
                "const send = fetch, gate = new Promise(resolve => window.openGate = resolve); window.fetch = (...all) => gate.then(() => send(...all))");
        browser.driver.findElement(By.cssSelector("dialog .primary")).click();
        new Actions(browser.driver).sendKeys(Keys.ESCAPE).perform();
        browser.waitUntil(() -> assertThat(browser.getTexts("dialog")).isEmpty());
        browser.driver.executeScript("openGate()");
        browser.waitForText("#outcome", "“slow-" + ttl + "” under orders", expectedResult);
        assertThat(countAllowedCalls(1, "slow-" + ttl)).isEqualTo(expectedAllowedCount);
    }

    @Test
    void shadowLimitShowsHypotheticalLockoutAndEnforcesBlock() {
        sendRequests(otherInstance, 3, "search", "shadowed");
        lookUpCaller("search", "shadowed");
        browser.waitForText(".tile", "Would be locked out");
        browser.clickElement("Block");
        browser.confirmDialog();
        browser.waitForText("#outcome", "is: blocked");
        otherInstance.getBean(PolicyService.class).refreshPolicies();
        assertThat(sendRequests(otherInstance, 1, "search", "shadowed")).containsExactly(429);
    }

    @Test
    void showsOnlyControlsThatLimitSupports() {
        sendRequests(consoleInstance, 1, "search", "anyone");
        browser.openPage(buildConsoleUrl(consoleInstance, "limit/shared"));
        browser.waitForText(".callers", "Everyone, in one bucket");
        browser.waitForText("#access", "Signed in as admin");
        browser.typeText("tried", "1,000", Keys.ENTER);
        browser.waitForText(".notice", "A limit of 1,000 would have rejected 0 of 1 caller");
        browser.driver.executeScript("getSelection().selectAllChildren(document.querySelector('h1'))");
        browser.waitUntil(
                () -> assertThat(browser.driver.findElement(By.id("paused")).isDisplayed())
                        .isTrue());

        browser.openPage(buildConsoleUrl(consoleInstance, "limit/streams"));
        browser.waitForText("main", "has no windows to size it by");
        assertThat(browser.driver.findElement(By.name("tried")).isDisplayed()).isFalse();

        browser.openPage(buildConsoleUrl(
                consoleInstance,
                "limit/"
                        + consoleInstance.getBean(LimitRegistry.class).getLimits().stream()
                                .map(Limit::getName)
                                .filter(PolicyFactory::isManagementLimit)
                                .findFirst()
                                .orElseThrow()));
        browser.waitForText("main", "only configuration can change it");
        assertThat(browser.getTexts("button")).doesNotContain("Stop limiting");
    }

    @Test
    void reportsThatUnlockDuringOutageIsLocalToInstance() {
        RedisServer redis = RedisServer.start();
        try (TestApp app = ConsoleApps.startApp(
                Server.TOMCAT,
                ConsoleApps.buildSharedRedisProperties(redis),
                "ratelimit.redis.timeout=1s",
                LIMIT_PROPERTIES)) {
            try (redis) {
                browser.openPage(buildConsoleUrl(app, "caller/login-attempt"));
                browser.waitForText("select", "login-attempt");
                browser.typeText("caller", "Eve");
                browser.clickElement("Look up");
                browser.clickElement("Unlock");
            }
            browser.confirmDialog();
            browser.waitForText("#outcome", "this instance alone");
            browser.driver.get("about:blank");
        }
    }

    @Test
    void listsAreEditedAndChangeIsUndone() {
        AccessList denylist =
                otherInstance.getBean(LimitRegistry.class).getAccessLists().getList(AccessLists.DENYLIST);
        browser.openPage(buildConsoleUrl(consoleInstance, "lists"));
        browser.clickElement("Add to the allowlist");
        browser.typeText("entry", "127.0.0.1");
        browser.confirmDialog();
        browser.waitForText(".changes", "127.0.0.1", "permanently");
        assertThat(countAllowedCalls(8, "listed")).isEqualTo(8);
        browser.clickElement("Remove");
        browser.confirmDialog();
        assertThat(countAllowedCalls(8, "listed")).isEqualTo(5);

        browser.clickElement("Add to the denylist");
        browser.typeText("entry", "user:<b>mallory</b>");
        browser.typeText("ttl", "1h");
        browser.typeText("reason", "scraper");
        browser.confirmDialog();
        browser.waitForText(".changes", "user:<b>mallory</b>", "until", "scraper");
        browser.waitUntil(() -> assertThat(denylist.isEmpty()).isFalse());

        browser.openPage(buildConsoleUrl(consoleInstance, "history"));
        browser.waitForText(".changes li", "_denylist", "user:<b>mallory</b>", "listed");
        browser.driver.executeScript("document.querySelector('.changes button').click()");
        browser.confirmDialog();
        browser.waitUntil(() -> assertThat(denylist.isEmpty()).isTrue());
    }

    @Test
    void adaptiveLimitShowsItsStateAndCallsInFlight() {
        try (Permit _ = consoleInstance.createRequest("reports", "all").reserve()) {
            browser.openPage(buildConsoleUrl(consoleInstance, "limit/reports"));
            browser.waitForText(".tile", "Healthy");
            browser.waitForText(".tile", "In flight", "1");
        }
    }
}
