package io.ratelimit.internal.telemetry.calltrace;

import java.util.concurrent.atomic.AtomicLong;

/**
 * The heap budget for the console's data, shared by all limits. Call traces may use 60% of the budget, and the lists of
 * top callers may use the rest.
 */
public final class MemoryBudget {
    private static final long MAX_BYTES = 128L << 20;

    /** The estimated size of one limit's per-minute counts and of the objects that hold its data. */
    private static final int LIMIT_OVERHEAD_BYTES = 2500;

    private final long traceBytes;
    private final long callerBytes;
    private final Runnable maintenanceRequester;
    private final AtomicLong usedTraceBytes = new AtomicLong();
    private volatile int limitCount = 1;

    /** @param maintenanceRequester schedules a run of the maintenance thread, and must not block */
    public MemoryBudget(long totalBytes, Runnable maintenanceRequester) {
        this.traceBytes = totalBytes / 5 * 3;
        this.callerBytes = totalBytes - traceBytes;
        this.maintenanceRequester = maintenanceRequester;
    }

    /** Returns 5% of the heap, up to 128 MiB. */
    public static long computeDefaultBytes() {
        return Math.min(MAX_BYTES, Runtime.getRuntime().maxMemory() / 20);
    }

    public void setLimitCount(int newLimitCount) {
        limitCount = Math.max(1, newLimitCount);
    }

    /** Returns the budget in bytes for one of a limit's two lists of top callers. */
    public long getBytesPerCallerList() {
        return (callerBytes / limitCount - LIMIT_OVERHEAD_BYTES) / 2;
    }

    public long getTraceBytes() {
        return traceBytes;
    }

    /**
     * Tries to reserve {@code byteCount} bytes for a trace that already holds {@code reservedBytes}. The last 20% of
     * the trace budget is available only to small traces, so that heavy traffic on one limit does not interrupt the
     * traces of other limits.
     */
    boolean tryReserveBytes(long byteCount, long reservedBytes) {
        long totalUsedBytes = usedTraceBytes.addAndGet(byteCount);
        if (totalUsedBytes > traceBytes / 2) {
            requestMaintenance();
        }
        if (totalUsedBytes > traceBytes / 5 * 4 && reservedBytes + byteCount > traceBytes / 5 / limitCount) {
            releaseBytes(byteCount);
            return false;
        }
        return true;
    }

    void releaseBytes(long byteCount) {
        usedTraceBytes.addAndGet(-byteCount);
    }

    public void requestMaintenance() {
        maintenanceRequester.run();
    }

    /** Returns the fraction of the trace budget that is in use, from 0 to 1. */
    public double getTraceUsage() {
        return (double) usedTraceBytes.get() / traceBytes;
    }
}
