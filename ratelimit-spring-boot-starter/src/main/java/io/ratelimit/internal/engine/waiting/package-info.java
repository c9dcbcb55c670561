/** Delays a call until its permits are available. */
@NullMarked
package io.ratelimit.internal.engine.waiting;

import org.jspecify.annotations.NullMarked;
