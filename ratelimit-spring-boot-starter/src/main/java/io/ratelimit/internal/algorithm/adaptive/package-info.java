/** Estimates the concurrency that a service can handle, from the latency and the throughput of its calls. */
@NullMarked
package io.ratelimit.internal.algorithm.adaptive;

import org.jspecify.annotations.NullMarked;
