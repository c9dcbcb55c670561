/** Adapts the starter and the other rate limiters to {@link io.ratelimit.benchmarks.contender.Limiter}. */
@NullMarked
package io.ratelimit.benchmarks.contender;

import org.jspecify.annotations.NullMarked;
