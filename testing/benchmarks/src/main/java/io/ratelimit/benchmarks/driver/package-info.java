/** The code that runs in a contender's JVM. It generates load, measures time and verifies permit counts. */
@NullMarked
package io.ratelimit.benchmarks.driver;

import org.jspecify.annotations.NullMarked;
