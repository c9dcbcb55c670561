package io.ratelimit;

import java.io.Serializable;

/**
 * Thrown when a call is rejected because it exceeds a limit. Over HTTP, the response status is 429, or 503 if the limit
 * is {@linkplain #isOutbound() outbound} or reports an {@linkplain #isOverloaded() overload}.
 */
public final class RateLimitExceededException extends RateLimitException {

    private static final long serialVersionUID = 1;

    /** The cause of a rejection. */
    public enum Reason {
        /** The call exceeds a rate or concurrency limit, or its caller is blocked. */
        LIMIT,
        /** The balance of a lifetime window does not cover the call, so waiting cannot help. */
        BALANCE,
        /** An adaptive limit is full. */
        OVERLOAD
    }

    private final Decision decision;
    private final Serializable bucketId;
    private final boolean outbound;
    private final Reason reason;

    /**
     * Creates an exception for a limit that is not outbound.
     *
     * @param limitName the name of the limit that rejected the call
     * @param decision the details of the rejection
     * @param bucketId an object whose {@code toString()} returns the bucket id. That method is called only when
     *     {@link #bucketId()} is called.
     */
    public RateLimitExceededException(String limitName, Decision decision, Serializable bucketId) {
        this(limitName, decision, bucketId, false);
    }

    /**
     * Creates an exception for an inbound or an outbound limit.
     *
     * @param limitName the name of the limit that rejected the call
     * @param decision the details of the rejection
     * @param bucketId an object whose {@code toString()} returns the bucket id. That method is called only when
     *     {@link #bucketId()} is called.
     * @param outbound whether the limit applies to calls that this application makes to a provider
     */
    public RateLimitExceededException(String limitName, Decision decision, Serializable bucketId, boolean outbound) {
        this(limitName, decision, bucketId, outbound, Reason.LIMIT);
    }

    /**
     * Creates an exception for any kind of limit.
     *
     * @param limitName the name of the limit that rejected the call
     * @param decision the details of the rejection
     * @param bucketId an object whose {@code toString()} returns the bucket id
     * @param outbound whether the limit applies to calls that this application makes to a provider
     * @param reason the cause of the rejection
     */
    public RateLimitExceededException(
            String limitName, Decision decision, Serializable bucketId, boolean outbound, Reason reason) {
        super(limitName, null);
        this.reason = reason;
        this.outbound = outbound;
        this.decision = decision;
        this.bucketId = bucketId;
    }

    /** Returns the details of the rejection, including how long to wait before a retry. */
    public Decision decision() {
        return decision;
    }

    /**
     * Returns whether the limit has {@code hosts} or {@code direction: outbound}. If so, the exceeded quota is this
     * application's quota with a provider, and not the quota of one of this application's clients.
     */
    public boolean isOutbound() {
        return outbound;
    }

    /** Returns whether an adaptive limit rejected the call because it is full. If so, the caller has exceeded no quota. */
    public boolean isOverloaded() {
        return reason == Reason.OVERLOAD;
    }

    /** Returns the cause of the rejection. */
    public Reason reason() {
        return reason;
    }

    /**
     * Returns an identifier of the bucket that does not contain the key. The actuator accepts this identifier instead
     * of the key.
     */
    public String bucketId() {
        return bucketId.toString();
    }

    @Override
    public String getMessage() {
        if (isOverloaded()) {
            return "The service is overloaded, so the limit '" + limitName() + "' rejected the call";
        }
        String exceeded = "Rate limit '" + limitName() + "' exceeded";
        if (reason == Reason.BALANCE) {
            return exceeded
                    + (decision.remaining() == 0
                            ? ": the balance is spent"
                            : ": the balance is spent, except for a remainder that does not cover the call");
        }
        if (decision.limit() == 0) {
            return exceeded + ": the caller is blocked";
        }
        return decision.retryable() ? exceeded : exceeded + ": the call costs more than the limit allows";
    }
}
