/** The states that block a bucket regardless of its usage: lockouts, pauses and pending login attempts. */
@NullMarked
package io.ratelimit.internal.algorithm.blocking;

import org.jspecify.annotations.NullMarked;
