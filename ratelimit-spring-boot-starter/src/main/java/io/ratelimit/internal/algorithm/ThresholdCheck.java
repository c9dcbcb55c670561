package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.PeriodUsage;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import io.ratelimit.internal.model.ThresholdCrossing;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Finds the thresholds that one change of {@code bucket} crosses. Create it before the change.
 *
 * @param endedUsageBefore the usage of the ended period, which a late flush can raise
 */
public record ThresholdCheck(
        Bucket bucket,
        BucketRules rules,
        long usageBefore,
        @Nullable PeriodUsage endedUsageBefore,
        long now) {

    /** The usage of one period before and after the change. A crossing in that period is reported at {@code time}. */
    private record UsageChange(long permitsBefore, long permitsAfter, Quota quota, long time) {}

    public static ThresholdCheck of(Bucket bucket, BucketRules rules, long now) {
        if (rules.hasThresholds() && bucket instanceof CalendarBucket calendarBucket) {
            long usageBefore = bucket.getUsage(now);
            return new ThresholdCheck(bucket, rules, usageBefore, calendarBucket.getPreviousUsage(), now);
        }
        return new ThresholdCheck(bucket, rules, 0, null, now);
    }

    /** Records the crossings in the bucket, so that no other change finds them again, and returns them. */
    public List<ThresholdCrossing> claimCrossings() {
        return rules.hasThresholds() && bucket instanceof CalendarBucket calendarBucket
                ? claimCrossings(calendarBucket)
                : List.of();
    }

    private List<ThresholdCrossing> claimCrossings(CalendarBucket calendarBucket) {
        List<ThresholdCrossing> crossings = new ArrayList<>(0);
        EndedPeriod endedPeriod = calendarBucket.endedPeriod;
        if (endedPeriod != null && !endedPeriod.usage().equals(endedUsageBefore)) {
            calendarBucket.endedPeriod = new EndedPeriod(
                    endedPeriod.usage(),
                    addCrossings(endedPeriod.thresholdState(), toUsageChange(endedPeriod.usage()), crossings));
        }
        calendarBucket.thresholdState = addCrossings(
                calendarBucket.thresholdState,
                new UsageChange(
                        usageBefore,
                        calendarBucket.getUsedPermits(),
                        bucket.lastQuota,
                        calendarBucket.clampToEndedPeriod(now)),
                crossings);
        return crossings;
    }

    private UsageChange toUsageChange(PeriodUsage endedUsage) {
        long periodEnd = endedUsage.period().end();
        boolean isSamePeriod =
                endedUsageBefore != null && endedUsageBefore.period().end() == periodEnd;
        return new UsageChange(
                isSamePeriod ? requireNonNull(endedUsageBefore).usedPermits() : 0,
                endedUsage.usedPermits(),
                bucket.lastQuota.withLimitAndBurst(endedUsage.limit(), endedUsage.limit()),
                periodEnd - 1);
    }

    /** Adds the thresholds that {@code change} reaches to {@code crossings}, and returns the period's new state. */
    private @Nullable ThresholdState addCrossings(
            @Nullable ThresholdState storedState, UsageChange change, List<ThresholdCrossing> crossings) {
        long limit = change.quota().limit();
        long usage = change.permitsAfter();
        if (usage <= change.permitsBefore()) {
            return storedState;
        }
        if (limit == 0) {
            // A limit of 0 has no thresholds. The state records that none has been reported.
            return storedState == null ? new ThresholdState(0, usage, 0) : storedState;
        }
        ThresholdState state = storedState == null
                ? ThresholdState.createInitial(rules.thresholds(), limit, change.permitsBefore())
                : storedState.withLimit(limit, change.permitsBefore());
        for (Threshold threshold : rules.thresholds()) {
            if (state.isDue(threshold, usage)) {
                crossings.add(new ThresholdCrossing(threshold, usage, change.quota(), change.time()));
            }
        }
        return state.withUsage(rules.thresholds(), usage);
    }
}
