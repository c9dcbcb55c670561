package io.ratelimit.internal.model;

/** Records that a bucket's usage has reached {@code threshold} under {@code quota}, at {@code time} in nanoseconds since the epoch. */
public record ThresholdCrossing(Threshold threshold, long usedPermits, Quota quota, long time) {}
