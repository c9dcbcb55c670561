/** Selects the stores and validates the limits, at startup and on a refresh. */
@NullMarked
package io.ratelimit.internal.startup;

import org.jspecify.annotations.NullMarked;
