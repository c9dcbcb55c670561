/** Selects the benchmark rows, runs the rounds in each contender's JVM, and prints the result table. */
@NullMarked
package io.ratelimit.benchmarks;

import org.jspecify.annotations.NullMarked;
