/** Applies {@code @RateLimited} to methods. */
@NullMarked
package io.ratelimit.internal.adapter.aop;

import org.jspecify.annotations.NullMarked;
