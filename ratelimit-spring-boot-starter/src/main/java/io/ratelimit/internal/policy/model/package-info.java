/** The values that describe a run-time policy, its author and its stored form. */
@NullMarked
package io.ratelimit.internal.policy.model;

import org.jspecify.annotations.NullMarked;
