/** Counts each instance's traffic for the console, and sums it over all instances. */
@NullMarked
package io.ratelimit.internal.telemetry.traffic;

import org.jspecify.annotations.NullMarked;
