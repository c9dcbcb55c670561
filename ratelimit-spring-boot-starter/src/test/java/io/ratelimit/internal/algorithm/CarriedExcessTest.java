package io.ratelimit.internal.algorithm;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.UsageSnapshot;
import io.ratelimit.internal.model.Window;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests that the permits that a tolerance granted above the limit are deducted from the next window, and only once. */
class CarriedExcessTest {
    private static final long DAY_NANOS = Duration.ofDays(1).toNanos();
    private static final long START = Ticker.nanos(Contexts.START_TIME);
    private static final BucketRules RULES = new BucketRules(List.of(), true, List.of());

    private static Quota createQuota(Window.Kind kind, Mode mode) {
        return new Quota(
                "api", Algorithm.FIXED_WINDOW, 100, 0, new Window(DAY_NANOS, kind), mode, CallerQuotaParameters.NONE);
    }

    /** Returns a stored bucket that had used 98 permits when {@code command} was flushed at {@code flushTime}. */
    private static Bucket flushIntoNearlyExhaustedBucket(Quota quota, BucketCommand command, long flushTime)
            throws IOException {
        Bucket bucket = Bucket.create(quota, START);
        bucket.applyCommand(Acquire.of(98, 0), quota, RULES, START);
        ToleratedUsage usage = new ToleratedUsage(quota, RULES);
        usage.recordGrant(
                ((Granted) Bucket.create(quota, START).applyCommand(command, quota, RULES, START))
                        .receipt()
                        .grant(),
                quota);
        usage.applyTo(bucket, flushTime);
        return BucketFormat.decode(BucketFormat.encode(bucket, flushTime), quota);
    }

    @ParameterizedTest
    @CsvSource({
        "DAY, ENFORCE, false, 3",
        "DURATION, ENFORCE, false, 3",
        "DAY, ENFORCE, true, 0",
        "DURATION, ENFORCE, true, 0",
        "DAY, SOFT, false, 0"
    })
    void onlyExcessOfAcquisitionsMovesToNextWindow(Window.Kind kind, Mode mode, boolean isCharge, long expectedUsage)
            throws IOException {
        Bucket bucket = flushIntoNearlyExhaustedBucket(
                createQuota(kind, mode), isCharge ? new Charge(5) : Acquire.of(5, 0), START);

        assertThat(bucket.getUsage(START + DAY_NANOS - 1)).isEqualTo(103);
        assertThat(bucket.copy().getUsage(START + 2 * DAY_NANOS)).isZero();
        assertThat(bucket.getExpiresAt()).isGreaterThanOrEqualTo(START + (expectedUsage == 0 ? 1 : 2) * DAY_NANOS);
        assertThat(bucket.getUsage(START + 2 * DAY_NANOS - 1)).isEqualTo(expectedUsage);
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 1})
    void periodsAddUpWhetherFlushIsOnTimeOrLate(int delayDays) throws IOException {
        Quota quota = createQuota(Window.Kind.DAY, Mode.ENFORCE);
        Bucket bucket = flushIntoNearlyExhaustedBucket(quota, Acquire.of(5, 0), START + delayDays * DAY_NANOS);

        UsageSnapshot usage = ((Snapshot) bucket.applyCommand(Peek.of(1), quota, RULES, START + DAY_NANOS)).usage();

        assertThat(List.of(usage.previousUsage().usedPermits(), usage.usedPermits()))
                .containsExactly(100L, 3L);
    }

    @Test
    void thresholdThatExcessReachesIsReportedInNextPeriod() throws IOException {
        Quota quota = createQuota(Window.Kind.DAY, Mode.ENFORCE);
        CalendarBucket bucket = (CalendarBucket) flushIntoNearlyExhaustedBucket(quota, Acquire.of(5, 0), START);
        BucketRules rules = new BucketRules(List.of(), true, Threshold.parseList(new ConfigValue("2%", "test")));
        assertThat(new ThresholdCheck(bucket, rules, 0, null, START).claimCrossings())
                .hasSize(1);
        ThresholdCheck nextPeriodCheck = ThresholdCheck.of(bucket, rules, START + DAY_NANOS);

        bucket.applyCommand(Acquire.of(1, 0), quota, RULES, START + DAY_NANOS);

        assertThat(nextPeriodCheck.claimCrossings()).hasSize(1);
    }
}
