package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Runs the sample with {@code --sample.overload=true}, on the real clock. */
@Tag("slow")
class OverloadDemoTest {
    @Test
    void consoleShowsThatTheNoisyTenantIsShed() throws IOException {
        try (SampleProcess sample =
                new SampleProcess(List.of("sample.overload=true", "spring.datasource.url=jdbc:h2:mem:overload"))) {
            sample.waitUntilReady();
            TestHttpClient http = sample.getHttpClient();

            await().atMost(Duration.ofMinutes(1)).untilAsserted(() -> {
                assertThat(http.get("/actuator/ratelimits/overload").body())
                        .contains("\"overloaded\":true", "\"currentLimit\":");
                assertThat(http.get("/actuator/ratelimits/overload/callers").body())
                        .containsPattern("\"mostRefused\":\\[\\{[^}]*\"key\":\"user:noisy\"");
            });
            assertThat(http.get("/actuator/health").status()).isEqualTo(200);
            assertThat(sample.readLog()).contains("An overload has begun");
        }
    }
}
