package io.ratelimit.internal.engine.plan;

/** The final charge of a completed call under one rate limit. */
public sealed interface Settlement {
    Settlement KEEP_RESERVATION = new KeepReservation();
    Settlement REFUND = new FinalCost(0);

    /** The call stays charged with the permits that it acquired. */
    record KeepReservation() implements Settlement {}

    /** The call is charged {@code permits}, and the difference from its reservation is charged or refunded. */
    record FinalCost(long permits) implements Settlement {}

    /** The call refills its bucket, because {@code resetWhen} is true. */
    record ClearBucket() implements Settlement {}
}
