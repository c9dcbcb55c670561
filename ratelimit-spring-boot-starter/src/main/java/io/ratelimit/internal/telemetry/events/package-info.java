/** Reports rejections to listeners, the log and the history table, without delaying calls. */
@NullMarked
package io.ratelimit.internal.telemetry.events;

import org.jspecify.annotations.NullMarked;
