package io.ratelimit.benchmarks.overload;

import org.HdrHistogram.Histogram;

/** The responses to one class of requests. */
final class Responses {
    private static final long DEADLINE_NANOS = 1_000_000_000;

    private final Histogram latencies = new Histogram(3);
    private long requestCount;
    private long shedCount;
    private long timelyCount;

    /** @param status the HTTP status, or 0 if there was no response */
    void recordResponse(int status, long latencyNanos) {
        requestCount++;
        shedCount += status == 503 ? 1 : 0;
        if (status == 200) {
            latencies.recordValue(latencyNanos);
            timelyCount += latencyNanos <= DEADLINE_NANOS ? 1 : 0;
        }
    }

    /** Returns the number of successful responses that arrived within a second. */
    long getTimelyCount() {
        return timelyCount;
    }

    double getSuccessPercentage() {
        return 100.0 * timelyCount / requestCount;
    }

    double getShedPercentage() {
        return 100.0 * shedCount / requestCount;
    }

    /** Returns a percentile of the latency of the successful responses, or NaN if there are none. */
    double getLatencyMillis(double percentile) {
        return latencies.getTotalCount() == 0 ? Double.NaN : latencies.getValueAtPercentile(percentile) / 1e6;
    }
}
