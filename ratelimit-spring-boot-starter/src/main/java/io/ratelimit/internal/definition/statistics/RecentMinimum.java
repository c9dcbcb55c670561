package io.ratelimit.internal.definition.statistics;

/**
 * The minimum remaining ratio of a quota in the current and the previous one-minute period. Updates are not
 * synchronized, and the last write wins.
 */
public final class RecentMinimum {
    private static final long MINUTE_NANOS = 60_000_000_000L;

    private record MinimumSample(long periodStart, double ratio, double previousRatio) {}

    private volatile MinimumSample currentSample = new MinimumSample(0, 1, 1);

    public void recordRatio(double ratio, long now) {
        MinimumSample sample = currentSample;
        if (now - sample.periodStart() >= MINUTE_NANOS) {
            currentSample =
                    new MinimumSample(now, ratio, now - sample.periodStart() < 2 * MINUTE_NANOS ? sample.ratio() : 1);
        } else if (ratio < sample.ratio() - 0.001) {
            currentSample = new MinimumSample(sample.periodStart(), ratio, sample.previousRatio());
        }
    }

    /** Returns the minimum ratio, or 1 if no ratio was recorded recently. */
    public double getMinimum(long now) {
        MinimumSample sample = currentSample;
        long ageNanos = now - sample.periodStart();
        if (ageNanos >= 2 * MINUTE_NANOS) {
            return 1;
        }
        return ageNanos >= MINUTE_NANOS ? sample.ratio() : Math.min(sample.ratio(), sample.previousRatio());
    }
}
