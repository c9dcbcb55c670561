/** Identifies callers and reports rejections on STOMP. */
@NullMarked
package io.ratelimit.internal.adapter.stomp;

import org.jspecify.annotations.NullMarked;
