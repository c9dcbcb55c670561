package io.ratelimit.internal.algorithm;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.ThresholdCrossing;
import io.ratelimit.internal.model.Window;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Tests that a calendar period that has ended keeps its usage and its reported thresholds. */
class EndedPeriodTest {
    private static final long DAY_NANOS = Duration.ofDays(1).toNanos();
    private static final long PERIOD_END = Ticker.nanos(Contexts.START_TIME) + DAY_NANOS;
    private static final BucketRules RULES =
            new BucketRules(List.of(), true, Threshold.parseList(new ConfigValue("50%", "test")));
    private static final Quota QUOTA = new Quota(
            "api",
            Algorithm.FIXED_WINDOW,
            100,
            0,
            new Window(DAY_NANOS, Window.Kind.DAY),
            Mode.SOFT,
            CallerQuotaParameters.NONE);

    private final CalendarBucket bucket = new CalendarBucket(QUOTA);

    private List<ThresholdCrossing> acquirePermits(long permits, long now) {
        ThresholdCheck check = ThresholdCheck.of(bucket, RULES, now);
        bucket.applyCommand(Acquire.of(permits, 0), QUOTA, RULES, now);
        return check.claimCrossings();
    }

    private static List<ThresholdCrossing> flushLateUsage(CalendarBucket target, long permits) {
        ThresholdCheck check = ThresholdCheck.of(target, RULES, PERIOD_END);
        target.addEndedUsage(target.getPreviousUsage().withUsedPermits(permits), null);
        return check.claimCrossings();
    }

    @Test
    void instanceWithLaggingClockCountsInTheNextPeriod() {
        assertThat(acquirePermits(60, PERIOD_END - 1)).hasSize(1);
        bucket.advanceTo(PERIOD_END);

        assertThat(acquirePermits(55, PERIOD_END - 1))
                .singleElement()
                .extracting(ThresholdCrossing::time)
                .isEqualTo(PERIOD_END);

        assertThat(bucket.getUsage(PERIOD_END)).isEqualTo(55);
        assertThat(bucket.getPeriodPermits(PERIOD_END)).isEqualTo(60);
        assertThat(acquirePermits(1, PERIOD_END)).isEmpty();
        assertThat(flushLateUsage(bucket, 1)).isEmpty();
    }

    @Test
    void mergeOnLaggingClockCountsTheEndedPeriodOnce() {
        acquireLogged(bucket, 1, 90, PERIOD_END - 1000);
        CalendarBucket storedBucket = (CalendarBucket) bucket.copy();
        acquireLogged(bucket, 1, 1, PERIOD_END - 1000);
        acquireLogged(storedBucket, 2, 10, PERIOD_END - 1000);
        acquireLogged(storedBucket, 2, 5, PERIOD_END);

        CalendarBucket mergedBucket = (CalendarBucket) BucketMerger.mergeBuckets(storedBucket, bucket, PERIOD_END - 1);

        assertThat(mergedBucket.getUsage(PERIOD_END)).isEqualTo(5);
        assertThat(mergedBucket.getPeriodPermits(PERIOD_END)).isEqualTo(100);
    }

    private static void acquireLogged(Bucket target, int slot, long permits, long now) {
        new BucketWriter()
                .prepareWrite(target, null, slot, now)
                .applyMutation(
                        target,
                        List.of(),
                        () -> target.applyCommand(Acquire.of(permits, 0), QUOTA, RULES, now) instanceof Granted,
                        now);
    }

    @Test
    void importedPeriodKeepsItsReportedThresholds() {
        acquirePermits(60, PERIOD_END - 1);
        bucket.advanceTo(PERIOD_END);
        CalendarBucket importingBucket = new CalendarBucket(QUOTA);

        importingBucket.mergeEndedPeriod(bucket.endedPeriod.withUsedPermits(40));

        assertThat(flushLateUsage(importingBucket, 20)).isEmpty();
        assertThat(importingBucket.getPeriodPermits(PERIOD_END)).isEqualTo(60);
    }
}
