/** Overloads a web application with an open-loop load, and compares the limiters that protect it. */
@NullMarked
package io.ratelimit.benchmarks.overload;

import org.jspecify.annotations.NullMarked;
