package io.ratelimit.internal.adapter.listener;

/** Gives a container adapter access to the limits on the methods of a listener bean. */
public interface ListenerLimits {

    boolean hasLimitedListener(Class<?> beanClass);

    /**
     * Fails startup if {@code beanClass} has a limited listener method without a fallback, because a rejection would
     * lose the message.
     *
     * @param reason the reason why the listener's container cannot delay a message
     */
    void requireFallbacks(Class<?> beanClass, String reason);
}
