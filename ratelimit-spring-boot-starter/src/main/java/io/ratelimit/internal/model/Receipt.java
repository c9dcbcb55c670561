package io.ratelimit.internal.model;

/**
 * Identifies granted permits, so that they can be refunded. A bucket issues a {@link Grant}. A store that also records
 * the permits outside the bucket wraps the grant in its own receipt type.
 */
public interface Receipt {
    Grant grant();

    /** Returns a receipt of the same type for {@code newGrant}. */
    Receipt withGrant(Grant newGrant);
}
