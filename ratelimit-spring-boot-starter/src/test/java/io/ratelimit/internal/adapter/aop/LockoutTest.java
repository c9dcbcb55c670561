package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the lockout attributes of the annotation. {@code LockoutAndPauseCases} tests the lockout calculations. */
class LockoutTest {
    static class CodeVerifier {
        @RateLimited(
                name = "code",
                key = "#user",
                limit = 3,
                window = "1m",
                lockout = {"5m", "1h"},
                resetWhen = "#result")
        public boolean verifyCode(String user, boolean isCorrect) {
            return isCorrect;
        }
    }

    static class LockoutEventRecorder extends CopyOnWriteArrayList<RateLimitEvent> implements RateLimitListener {
        @Override
        public void onEvent(RateLimitEvent event) {
            if (event.type() == RateLimitEvent.Type.LOCKED_OUT) {
                add(event);
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void successResetsHistoryAndOnlyEffectiveLockoutPublishesEvent(String storeType) {
        Contexts.configureStore(storeType, Contexts.createRunner(CodeVerifier.class, LockoutEventRecorder.class))
                .run(context -> {
                    CodeVerifier verifier = context.getBean(CodeVerifier.class);
                    RateLimiter limiter = context.getBean(RateLimiter.class);
                    Contexts.countAllowedCalls(2, () -> verifier.verifyCode("lucky", false));
                    verifier.verifyCode("lucky", true);
                    assertThat(limiter.peek("code", "lucky").remaining()).isEqualTo(3);
                    for (int round = 0; round < 2; round++) {
                        assertThat(Contexts.countAllowedCalls(9, () -> verifier.verifyCode("a", false)))
                                .isEqualTo(3);
                        assertThat(limiter.peek("code", "a").retryAfter()).hasMinutes(5);
                        context.getBean(ManualTicker.class).advanceTime(Duration.ofMinutes(5));
                        verifier.verifyCode("a", true);
                    }
                    LockoutEventRecorder events = context.getBean(LockoutEventRecorder.class);
                    await().until(() -> events.size() >= 2);
                    assertThat(events).extracting(RateLimitEvent::key).containsExactly("a", "a");
                });
    }

    @ParameterizedTest
    @ValueSource(strings = {"2m, 1d", "'2m,1d,'", "[2m, 1d]", "'[2m, 1d]'", "PT2M"})
    void parsesLockoutAsListOrCommaSeparatedString(String lockoutDurations) {
        Contexts.createRunnerWithYaml("ratelimit.limits.code.lockout: " + lockoutDurations, CodeVerifier.class)
                .run(context -> {
                    Contexts.countAllowedCalls(
                            3, () -> context.getBean(CodeVerifier.class).verifyCode("a", false));
                    assertThat(context.getBean(RateLimiter.class)
                                    .peek("code", "a")
                                    .retryAfter())
                            .hasMinutes(2);
                });
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        {limit: 1, window: 1m, lockout: 15}                     | has no unit
        {limit: 1, window: 1m, lockout: [1m, 0s]}               | above zero
        {limit: 1, window: 1m, lockout: 1m 5m}                  | not a duration
        {limit: 1, algorithm: concurrency, lockout: 1m}         | does not support lockouts
        {limit: 1, window: 1m, reset-when: true}                | nothing would use it
        {limit: 1, window: 1m, max-pause: 60}                   | has no unit
        {limit: 1, window: 1m, namespace: shared}               | no store that applications could share
        {limit: 1, window: 1m, namespace: "a:{b}"}              | not a valid name
        {limit: 1, window: 1m, hosts: "https://a.example/v1"}   | A path goes in paths
        {limit: 1, window: 1m, hosts: "api.*.example"}          | not a host
        {limit: 1, window: 1m, hosts: "a.example:70000"}        | not a host
        {limit: 1, window: 1m, hosts: a.example, headers: true} | on outgoing calls
        """)
    void invalidLimitAttributeFailsStartup(String limitYaml, String expectedMessage) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit.limits.x: " + limitYaml),
                "ratelimit.limits.x",
                expectedMessage);
    }
}
