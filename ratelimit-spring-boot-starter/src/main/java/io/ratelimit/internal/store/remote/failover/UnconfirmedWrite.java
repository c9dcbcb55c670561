package io.ratelimit.internal.store.remote.failover;

/** A write that got no reply, so that the store may or may not have applied it. */
public interface UnconfirmedWrite {
    /** Returns how many permits the write adds to the stored usage, or 0 if the write is not logged. */
    long getUsageChange();
}
