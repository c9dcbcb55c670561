package io.ratelimit.internal.model;

/**
 * The group in which a call competes for the permits of a concurrency limit.
 *
 * @param tenant the value of {@code shareBy}, or an empty string if there is none
 */
public record Share(int priority, String tenant) {
    public static final Share DEFAULT = new Share(0, "");

    /** Omits {@code tenant}, which may be a secret. */
    @Override
    public String toString() {
        return "Share[priority=" + priority + "]";
    }
}
