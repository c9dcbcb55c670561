package io.ratelimit.test;

import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.BucketStore;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.context.annotation.Bean;

/**
 * Registers the manual clock and the {@link RateLimitTester}. This configuration runs before
 * {@link RateLimitAutoConfiguration}, which then does not register the system clock.
 */
@AutoConfiguration(before = RateLimitAutoConfiguration.class)
final class TesterAutoConfiguration {

    @Bean("io.ratelimit.testTicker")
    ManualTicker testTicker() {
        return new ManualTicker(Instant.now().truncatedTo(ChronoUnit.DAYS));
    }

    @Bean("io.ratelimit.tester")
    RateLimitTester tester(
            ManualTicker ticker,
            LimitRegistry registry,
            RateLimitEngine engine,
            BucketStore bucketStore,
            PolicyService policyService) {
        return new RateLimitTester(ticker, registry, engine, bucketStore, policyService);
    }
}
