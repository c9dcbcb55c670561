package io.ratelimit.internal.admin.console;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.Servers;
import java.io.File;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.logging.Level;
import org.openqa.selenium.By;
import org.openqa.selenium.WebElement;
import org.openqa.selenium.chrome.ChromeDriver;
import org.openqa.selenium.chrome.ChromeDriverService;
import org.openqa.selenium.chrome.ChromeOptions;
import org.openqa.selenium.logging.LogEntry;

/**
 * Controls the locally installed Chromium in headless mode. Each action is retried until it succeeds, and a timeout
 * error includes the page text.
 */
final class Browser implements AutoCloseable {
    final ChromeDriver driver;

    Browser() {
        ChromeOptions options = new ChromeOptions()
                .setBinary(Servers.requireExecutable("chromium"))
                .addArguments(
                        "--headless",
                        "--lang=en-US",
                        "--window-size=1200,900",
                        "--disable-gpu",
                        "--disable-quic",
                        "--disable-dev-shm-usage",
                        "--no-first-run",
                        "--disable-background-networking",
                        "--disable-component-update",
                        "--disable-sync",
                        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        if (System.getProperty("user.name").equals("root")) {
            options.addArguments("--no-sandbox");
        }
        options.setExperimentalOption(
                "prefs", Map.of("credentials_enable_service", false, "profile.password_manager_leak_detection", false));
        options.setCapability("goog:loggingPrefs", Map.of("browser", Level.WARNING.getName()));
        driver = new ChromeDriver(
                new ChromeDriverService.Builder()
                        .usingDriverExecutable(new File(Servers.requireExecutable("chromedriver")))
                        .build(),
                options);
    }

    /** Loads {@code url} with a full page load, and signs in as {@code admin} if the login form appears. */
    void openPage(String url) {
        driver.get("about:blank");
        driver.get(url);
        if (!driver.findElements(By.name("password")).isEmpty()) {
            typeText("username", "admin");
            typeText("password", "secret");
            clickElement("Sign in");
            waitUntil(() -> assertThat(driver.getCurrentUrl()).doesNotContain("/login"));
            driver.get("about:blank");
            driver.get(url);
        }
    }

    /** Installs a manual clock, which {@link #advanceClock} advances, in every page that is loaded afterwards. */
    void installManualClock() {
        driver.executeCdpCommand("Page.addScriptToEvaluateOnNewDocument", Map.of("source", """
            let manualTime = Date.now();
            const manualTimers = new Map();
            Date.now = () => manualTime;
            window.setTimeout = (callback, delay) => manualTimers.set(() => callback(), manualTime + delay);
            window.advanceClock = millis => {
              manualTime += millis;
              const due = [...manualTimers.keys()].filter(callback => manualTimers.get(callback) <= manualTime);
              due.forEach(callback => manualTimers.delete(callback));
              return Promise.all(due.map(callback => callback()));
            };
            """));
    }

    /** Advances the page's clock by {@code duration}, and waits for the callbacks of the timers that become due. */
    void advanceClock(Duration duration) {
        driver.executeAsyncScript("advanceClock(arguments[0]).then(arguments[1])", duration.toMillis());
    }

    /**
     * Clicks the last button or link with {@code label}. If a dialog is open, the last match is inside the dialog.
     * {@link #typeText} also uses the last match.
     */
    void clickElement(String label) {
        waitUntil(() -> driver.findElements(By.xpath("(//button|//a)[normalize-space()=\"" + label + "\"]"))
                .getLast()
                .click());
    }

    void typeText(String fieldName, CharSequence... text) {
        waitUntil(() -> {
            WebElement field = driver.findElements(By.name(fieldName)).getLast();
            field.clear();
            field.sendKeys(text);
        });
    }

    /** Confirms the open dialog, and waits for it to close. */
    void confirmDialog() {
        waitUntil(() -> driver.findElement(By.cssSelector("dialog .primary")).click());
        waitUntil(() -> assertThat(getTexts("dialog")).isEmpty());
    }

    void waitForText(String selector, String... expectedTexts) {
        waitUntil(() -> assertThat(String.join("\n", getTexts(selector))).contains(expectedTexts));
    }

    /** Returns the text of each element that matches {@code selector}, with whitespace collapsed. */
    List<String> getTexts(String selector) {
        Object texts = driver.executeScript(
                "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText)", selector);
        return ((List<?>) texts)
                .stream()
                        .map(text -> text.toString().strip().replaceAll("\\s+", " "))
                        .toList();
    }

    /** Returns the script errors and Content-Security-Policy violations that were logged since the previous call. */
    List<String> getConsoleErrors() {
        return driver.manage().logs().get("browser").getAll().stream()
                .map(LogEntry::getMessage)
                .filter(message -> !message.contains("Failed to load resource"))
                .toList();
    }

    void waitUntil(Runnable assertion) {
        try {
            await().atMost(Duration.ofSeconds(20))
                    .pollDelay(Duration.ZERO)
                    .pollInSameThread()
                    .ignoreExceptions()
                    .untilAsserted(assertion::run);
        } catch (RuntimeException e) {
            throw new AssertionError(e.getMessage() + "\nPage text: " + getTexts("body"), e);
        }
    }

    @Override
    public void close() {
        driver.quit();
    }
}
