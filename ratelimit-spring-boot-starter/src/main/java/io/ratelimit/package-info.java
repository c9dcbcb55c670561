/** The API for applications: {@link io.ratelimit.RateLimiter}, and its results, exceptions and events. */
@NullMarked
package io.ratelimit;

import org.jspecify.annotations.NullMarked;
