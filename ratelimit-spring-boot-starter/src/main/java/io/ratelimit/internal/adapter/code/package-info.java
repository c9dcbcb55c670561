/** The {@code RateLimiter} bean. */
@NullMarked
package io.ratelimit.internal.adapter.code;

import org.jspecify.annotations.NullMarked;
