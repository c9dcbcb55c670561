/**
 * Support for testing the rate limits of an application. Start with {@link io.ratelimit.test.AutoConfigureRateLimits}.
 */
@NullMarked
package io.ratelimit.test;

import org.jspecify.annotations.NullMarked;
