/** The adapter for Spring JMS, which blocks the listener thread. */
@NullMarked
package io.ratelimit.internal.adapter.listener.jms;

import org.jspecify.annotations.NullMarked;
