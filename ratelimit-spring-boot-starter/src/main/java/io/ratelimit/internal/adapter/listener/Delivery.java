package io.ratelimit.internal.adapter.listener;

import java.util.concurrent.TimeUnit;

/** The delivery of one message or batch to a listener. Each container adapter provides an implementation. */
public interface Delivery {
    /** The current delivery, which is bound on the consumer thread while the container invokes its listener. */
    ScopedValue<Delivery> CURRENT = ScopedValue.newInstance();

    /**
     * The maximum time that a listener waits for permits before it reads its quotas again, so that a new override
     * applies to a waiting message.
     */
    long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(5);

    boolean isContainerStopping();

    /** Returns whether the broker can redeliver the message, which is false if the message is already acknowledged. */
    default boolean isRedeliverable() {
        return true;
    }

    /** Returns how much longer the consumer thread may block. The result is negative after that time has elapsed. */
    default long getRemainingBlockingNanos() {
        return Long.MAX_VALUE;
    }

    /**
     * Arranges for the broker to redeliver the message. If this method returns normally, the caller must return without
     * invoking the listener method.
     *
     * @throws DeliveryDeferredException if the adapter handles a deferral as an exception, which is the default
     */
    default void deferMessage(DeliveryDeferredException deferral) {
        throw deferral;
    }
}
