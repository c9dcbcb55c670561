package io.ratelimit.internal.model;

/** The size of the server's thread pool, and the number of requests that hold or await one of its threads. */
public record ThreadUsage(int threadCount, int demand) {
    /** The usage of a server that has no bounded thread pool. */
    public static final ThreadUsage UNBOUNDED = new ThreadUsage(Integer.MAX_VALUE, 0);

    /** Returns the number of threads that may run calls in an overload. The other threads wait, reject calls and answer probes. */
    public int getUsableThreadCount() {
        return Math.max(1, threadCount - Math.max(1, threadCount / 8));
    }

    /** Returns whether more requests await a thread than the random variation of a high but healthy load explains. */
    public boolean isExhausted() {
        return demand - threadCount > threadCount / 10;
    }

    /** Returns whether a call may block its thread and still leave threads for rejections and health probes. */
    public boolean hasSpareThread() {
        return demand <= threadCount - Math.max(1, threadCount / 25);
    }
}
