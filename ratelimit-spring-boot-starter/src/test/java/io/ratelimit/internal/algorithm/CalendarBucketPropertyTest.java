package io.ratelimit.internal.algorithm;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.UsageSnapshot;
import io.ratelimit.internal.model.Window;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

/** Compares a calendar bucket with a reference model, for random calls. The bucket is encoded and decoded after each call. */
class CalendarBucketPropertyTest {
    private static final long DAY_NANOS = Duration.ofDays(1).toNanos();
    private static final BucketRules RULES =
            new BucketRules(List.of(), true, Threshold.parseList(new ConfigValue("50%,100%,250.5%", "test")));

    @Test
    void periodsMatchReferenceModelAndThresholdsAreReportedOnce() throws IOException {
        for (int seed = 0; seed < 200; seed++) {
            runRandomCalls(seed);
        }
    }

    private static void runRandomCalls(int seed) throws IOException {
        SplittableRandom random = new SplittableRandom(seed);
        long limit = 1 + random.nextLong(seed % 2 == 0 ? 100 : Quota.MAX_PERMITS / 100);
        Quota quota = new Quota(
                "api",
                Algorithm.FIXED_WINDOW,
                limit,
                0,
                new Window(DAY_NANOS, Window.Kind.DAY),
                Mode.SOFT,
                CallerQuotaParameters.of("t".repeat(random.nextInt(200))));
        long now = Ticker.nanos(Contexts.START_TIME);
        Bucket bucket = Bucket.create(quota, now);
        Map<Long, Long> usageByDay = new HashMap<>();
        Set<String> expectedEvents = new HashSet<>();
        List<String> events = new ArrayList<>();
        List<Grant> grants = new ArrayList<>();
        for (int callIndex = 0; callIndex < 200; callIndex++) {
            now += random.nextInt(12) == 0 ? random.nextLong(2 * DAY_NANOS) : 1000;
            long day = now / DAY_NANOS;
            ThresholdCheck check = ThresholdCheck.of(bucket, RULES, now);
            if (grants.isEmpty() || random.nextInt(3) > 0) {
                long cost = 1 + random.nextLong(1 + limit / 2);
                grants.add(((Granted) bucket.applyCommand(Acquire.of(cost, 0), quota, RULES, now))
                        .receipt()
                        .grant());
                long usage = usageByDay.merge(day, cost, Long::sum);
                RULES.thresholds().stream()
                        .filter(threshold ->
                                usage * 100.0 >= threshold.percentage().toPercent() * limit)
                        .forEach(threshold -> expectedEvents.add(day + " " + threshold));
            } else {
                Grant grant = grants.remove(random.nextInt(grants.size()));
                bucket.applyCommand(Refund.of(grant), quota, RULES, now);
                usageByDay.merge(grant.usableAt() / DAY_NANOS, -grant.command().permits(), Long::sum);
            }
            check.claimCrossings().forEach(crossing -> events.add(day + " " + crossing.threshold()));
            bucket = BucketFormat.decode(BucketFormat.encode(bucket, now), quota);

            UsageSnapshot snapshot = ((Snapshot) bucket.applyCommand(Peek.of(1), quota, RULES, now)).usage();
            assertThat(List.of(
                            snapshot.usedPermits(),
                            snapshot.previousUsage() == null
                                    ? 0
                                    : snapshot.previousUsage().usedPermits()))
                    .as("seed=%d callIndex=%d", seed, callIndex)
                    .containsExactly(usageByDay.getOrDefault(day, 0L), usageByDay.getOrDefault(day - 1, 0L));
        }
        assertThat(events).as("seed=%d", seed).isNotEmpty().containsExactlyInAnyOrderElementsOf(expectedEvents);
    }
}
