package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests that usage in a calendar window is preserved when {@code ratelimit.key-secret} changes. */
class KeySecretRotationTest {
    private final String applicationName = UUID.randomUUID().toString();

    private TestApp startWithSecrets(String secret, String previousSecrets) {
        return TestApp.startWithoutServer(
                List.of(),
                "spring.application.name=" + applicationName,
                "ratelimit.store=redis\nratelimit.redis.timeout=10s",
                "ratelimit.redis.url=redis://127.0.0.1:"
                        + RedisServer.getShared().getPort(),
                "ratelimit.limits.api.limit=1000\nratelimit.limits.api.window=month",
                secret.isEmpty() ? "" : "ratelimit.key-secret=" + secret,
                "ratelimit.previous-key-secrets=" + previousSecrets);
    }

    private static long readUsage(TestApp app) {
        return app.createRequest("api", "acme").usage().used();
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "old"})
    void usageIsMigratedOnceWhenSecretChanges(String oldSecret) {
        try (TestApp oldSecretApp = startWithSecrets(oldSecret, "")) {
            oldSecretApp.createRequest("api", "acme").cost(900).tryAcquire();
        }
        try (TestApp firstApp = startWithSecrets("new", oldSecret);
                TestApp secondApp = startWithSecrets("new", oldSecret)) {
            assertThat(firstApp.createRequest("api", "acme")
                            .cost(101)
                            .tryAcquire()
                            .allowed())
                    .isFalse();
            assertThat(secondApp.createRequest("api", "acme").tryAcquire().remaining())
                    .isEqualTo(99);
            assertThat(readUsage(firstApp)).isEqualTo(901);
        }
        try (TestApp newSecretApp = startWithSecrets("new", "")) {
            assertThat(readUsage(newSecretApp)).isEqualTo(901);
        }
    }

    @Test
    void instancesThatListEachOthersSecretCountEachCallOnce() {
        try (TestApp oldInstance = startWithSecrets("old", "new");
                TestApp newInstance = startWithSecrets("new", "old")) {
            for (int round = 1; round <= 3; round++) {
                oldInstance.createRequest("api", "acme").cost(100).tryAcquire();
                newInstance.createRequest("api", "acme").cost(10).tryAcquire();

                assertThat(List.of(readUsage(newInstance), readUsage(oldInstance)))
                        .containsOnly(110L * round);
            }
        }
    }

    @Test
    void previousUsageIsNotRestoredAfterResetOrNewPeriod() {
        try (TestApp oldSecretApp = startWithSecrets("old", "")) {
            oldSecretApp.createRequest("api", "acme").cost(900).tryAcquire();
        }
        try (TestApp firstApp = startWithSecrets("new", "old");
                TestApp secondApp = startWithSecrets("new", "old")) {
            firstApp.getBean(RateLimiter.class).reset("api", "acme");
            secondApp.getClock().advanceTime(Duration.ofDays(1));
            assertThat(readUsage(secondApp)).isZero();

            secondApp.getClock().advanceTime(Duration.ofDays(31));
            secondApp.createRequest("api", "acme").tryAcquire();
            assertThat(readUsage(secondApp)).isOne();
        }
    }

    @Test
    void anOlderSnapshotOfThePreviousBucketRefundsNothing() {
        try (TestApp oldSecretApp = startWithSecrets("old", "");
                TestApp newSecretApp = startWithSecrets("new", "old")) {
            oldSecretApp.createRequest("api", "acme").cost(100).tryAcquire();
            String oldKey = RedisServer.getShared()
                    .runCommands(redis -> redis.keys("*" + applicationName + "*:api:*"))
                    .getFirst();
            RedisServer.getShared().runCommands(redis -> redis.copy(oldKey, "snapshot-" + oldKey));
            oldSecretApp.getClock().advanceTime(Duration.ofMinutes(1));
            newSecretApp.getClock().advanceTime(Duration.ofMinutes(1));
            oldSecretApp.createRequest("api", "acme").cost(800).tryAcquire();
            assertThat(newSecretApp.createRequest("api", "acme").tryAcquire().remaining())
                    .isEqualTo(99);

            RedisServer.getShared().runCommands(redis -> redis.rename("snapshot-" + oldKey, oldKey));

            assertThat(readUsage(newSecretApp)).isEqualTo(901);
        }
    }
}
