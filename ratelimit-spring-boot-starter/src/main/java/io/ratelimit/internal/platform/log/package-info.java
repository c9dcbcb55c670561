/** Limits how often a repeated message is logged. */
@NullMarked
package io.ratelimit.internal.platform.log;

import org.jspecify.annotations.NullMarked;
