/** Creates every thread and executor that the starter uses. */
@NullMarked
package io.ratelimit.internal.platform.thread;

import org.jspecify.annotations.NullMarked;
