package io.ratelimit.internal.model;

/** The receipt with which a completed call releases the permits of an adaptive limit. */
public record SampledReceipt(Grant grant, CallSample sample) implements Receipt {
    @Override
    public Receipt withGrant(Grant newGrant) {
        return new SampledReceipt(newGrant, sample);
    }
}
