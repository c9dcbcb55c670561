/** Parses and validates SpEL expressions at startup, and evaluates them for each call. */
@NullMarked
package io.ratelimit.internal.expression;

import org.jspecify.annotations.NullMarked;
