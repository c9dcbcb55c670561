package io.ratelimit.internal.upgrade;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** An application that runs unchanged on version 0.2.0 and on the current version. */
@RestController
class UpgradeApplication {
    private static final String LIMITS = """
            ratelimit.on-store-failure=deny
            ratelimit.limits.monthly.limit=1000
            ratelimit.limits.monthly.window=month
            ratelimit.limits.rolling.limit=1000
            ratelimit.limits.rolling.window=3650d
            ratelimit.limits.rolling.algorithm=sliding-window
            ratelimit.limits.hourly.limit=1000
            ratelimit.limits.hourly.window=1h
            ratelimit.limits.running.limit=3
            ratelimit.limits.running.algorithm=concurrency
            ratelimit.limits.codes.limit=2
            ratelimit.limits.codes.window=1m
            ratelimit.limits.codes.lockout=15m,1h
            """;

    @Autowired
    private RateLimiter limiter;

    static TestApp start(String storeProperties) {
        return Server.TOMCAT.start(
                List.of(UpgradeApplication.class), LIMITS, ActuatorClient.PROPERTIES, storeProperties);
    }

    /** Stores each kind of data. The files in {@code stored/0.2.0} are the result of this method on version 0.2.0. */
    static void storeState(TestHttpClient http) {
        assertThat(Stream.of(
                        "/acquire/monthly/acme/900",
                        "/acquire/hourly/acme/40",
                        "/reserve/running/acme/2",
                        "/acquire/codes/acme/2",
                        "/pause/hourly/paused"))
                .map(path -> http.get(path).status())
                .containsOnly(200);
        assertThat(new ActuatorClient(http)
                        .post("monthly", "{'key': 'globex', 'limit': 5000, 'reason': 'contract'}")
                        .status())
                .isEqualTo(200);
    }

    @GetMapping("/acquire/{name}/{key}/{cost}")
    void acquirePermits(@PathVariable String name, @PathVariable String key, @PathVariable long cost) {
        limiter.request(name, key).cost(cost).reserve().close();
    }

    @GetMapping("/reserve/{name}/{key}/{cost}")
    void reservePermits(@PathVariable String name, @PathVariable String key, @PathVariable long cost) {
        limiter.request(name, key).cost(cost).reserve();
    }

    @GetMapping("/pause/{name}/{key}")
    void pauseBucket(@PathVariable String name, @PathVariable String key) {
        limiter.request(name, key).pause(Duration.ofSeconds(40));
    }
}
