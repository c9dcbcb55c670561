/** Records recent calls within a memory budget. */
@NullMarked
package io.ratelimit.internal.telemetry.calltrace;

import org.jspecify.annotations.NullMarked;
