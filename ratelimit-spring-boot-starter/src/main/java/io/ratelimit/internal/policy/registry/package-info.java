/** Indexes the policies that this instance has read, and applies them to the limits. */
@NullMarked
package io.ratelimit.internal.policy.registry;

import org.jspecify.annotations.NullMarked;
