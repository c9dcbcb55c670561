package io.ratelimit.internal.model;

/**
 * The usage of a calendar period that has ended.
 *
 * @param limit the limit under which the period's last permit was acquired
 */
public record PeriodUsage(Anchor.Period period, long usedPermits, long limit) {
    public PeriodUsage withUsedPermits(long newUsedPermits) {
        return new PeriodUsage(period, newUsedPermits, limit);
    }
}
