/** Validates and applies an operator's changes to run-time policies. */
@NullMarked
package io.ratelimit.internal.policy;

import org.jspecify.annotations.NullMarked;
