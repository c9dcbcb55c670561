/** Reports limit decisions to Micrometer, as meters and tracing spans. */
@NullMarked
package io.ratelimit.internal.telemetry.metrics;

import org.jspecify.annotations.NullMarked;
