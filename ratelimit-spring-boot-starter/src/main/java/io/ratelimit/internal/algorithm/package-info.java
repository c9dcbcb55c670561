/**
 * The rate limiting algorithms and their stored format, shared by every store. This package never reads a clock:
 * callers pass the current time as {@code now}.
 */
@NullMarked
package io.ratelimit.internal.algorithm;

import org.jspecify.annotations.NullMarked;
