package io.ratelimit.internal.telemetry.health;

import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.BucketStore;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;

/**
 * A health indicator that always reports UP. Rate limiting continues during a store outage, and reporting DOWN would
 * remove all instances from service at the same time.
 */
public record RateLimitHealthIndicator(BucketStore bucketStore, PolicyService policyService)
        implements HealthIndicator {
    @Override
    public Health health() {
        return Health.up()
                .withDetails(new HealthDetails(bucketStore, policyService).get())
                .build();
    }
}
