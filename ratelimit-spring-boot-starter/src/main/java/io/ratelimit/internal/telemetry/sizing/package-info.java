/** Replays recorded calls with a different limit, to evaluate or suggest a limit. */
@NullMarked
package io.ratelimit.internal.telemetry.sizing;

import org.jspecify.annotations.NullMarked;
