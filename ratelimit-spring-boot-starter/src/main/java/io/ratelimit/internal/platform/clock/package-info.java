/** The system clock and a manual clock for tests. */
@NullMarked
package io.ratelimit.internal.platform.clock;

import org.jspecify.annotations.NullMarked;
