/** Admits calls. Every adapter passes its requests to {@code RateLimitEngine}, and receives a {@code CallPermit}. */
@NullMarked
package io.ratelimit.internal.engine;

import org.jspecify.annotations.NullMarked;
