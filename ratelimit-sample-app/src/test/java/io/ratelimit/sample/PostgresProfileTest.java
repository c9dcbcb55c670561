package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.Postgres;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** Tests the {@code postgres} profile with two sample processes. */
class PostgresProfileTest {

    private final List<String> properties = List.of(
            "spring.profiles.active=postgres",
            "spring.datasource.url=" + new Postgres().getUrl(),
            "spring.datasource.password=" + Postgres.PASSWORD,
            // The timeout is long because the machine is slow while two JVMs start.
            "ratelimit.jdbc.timeout=20s",
            "ratelimit.on-store-failure=deny",
            "ratelimit.limits.payments.limit=40",
            "ratelimit.limits.payments.window=3650d");

    private static CompletableFuture<TestHttpClient.Reply> sendPayment(SampleProcess instance) {
        return instance.getHttpClient().sendRequestAsync("POST", "/customers/42/payments?cents=1", null);
    }

    @Test
    void instancesShareUsageThatSurvivesInstanceAndDatabaseRestarts() throws IOException {
        try (SampleProcess firstInstance = new SampleProcess(properties);
                SampleProcess secondInstance = new SampleProcess(properties)) {
            List<SampleProcess> instances = List.of(firstInstance, secondInstance);
            for (SampleProcess instance : instances) {
                instance.waitUntilReady();
            }

            List<Integer> statuses = new ArrayList<>();
            for (int round = 0; round < 30; round++) {
                instances.stream()
                        .map(PostgresProfileTest::sendPayment)
                        .toList()
                        .forEach(reply -> statuses.add(reply.join().status()));
            }
            assertThat(statuses)
                    .containsOnly(200, 429)
                    .filteredOn(status -> status == 200)
                    .hasSize(40);
        }
        Postgres.crashAndRestart();

        try (SampleProcess restartedInstance = new SampleProcess(properties)) {
            restartedInstance.waitUntilReady();
            assertThat(sendPayment(restartedInstance).join().body()).contains("\"resource\":\"payments\"");
        }
    }
}
