/** Validates and merges declarations into named limits. */
@NullMarked
package io.ratelimit.internal.definition;

import org.jspecify.annotations.NullMarked;
