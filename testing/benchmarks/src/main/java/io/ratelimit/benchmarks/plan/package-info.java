/** The definitions of the benchmarks: workloads, contenders, metrics, and the rows that combine them. */
@NullMarked
package io.ratelimit.benchmarks.plan;

import org.jspecify.annotations.NullMarked;
