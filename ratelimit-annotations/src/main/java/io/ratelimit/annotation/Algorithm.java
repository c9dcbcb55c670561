package io.ratelimit.annotation;

/** The algorithm that determines how the permits of a bucket are replenished. */
public enum Algorithm {
    /**
     * Not set. The algorithm from another declaration of the same limit applies. If no declaration sets an algorithm,
     * the default is {@link #FIXED_WINDOW} for a calendar window, {@link #SLIDING_WINDOW} for an outbound limit without
     * {@code burst} or {@code prefetch}, and otherwise {@link #TOKEN_BUCKET}.
     */
    DEFAULT,
    /**
     * A bucket starts with {@code burst} permits, and refills at a constant rate of {@code limit} permits per window.
     * At most {@code burst + limit} permits are granted within the duration of one window.
     */
    TOKEN_BUCKET,
    /**
     * Each window has {@code limit} permits, and windows are aligned to UTC or to the calendar. Up to twice the limit
     * can be granted in a short interval that spans a window boundary.
     */
    FIXED_WINDOW,
    /**
     * Each permit is replenished one window after it was acquired. At most {@code limit} permits are granted within the
     * duration of one window.
     */
    SLIDING_WINDOW,

    /**
     * At most {@code limit} permits are held at the same time. A call releases its permits when it completes, so the
     * limit has no window.
     */
    CONCURRENCY,

    /**
     * A concurrency limit that finds its own number from the latency and the throughput of its calls, and rejects calls
     * only in an overload. {@code limit} is optional, and sets a ceiling. Each instance has one bucket, in its memory.
     */
    ADAPTIVE
}
