/** Implements the {@code ratelimits} actuator endpoint. */
@NullMarked
package io.ratelimit.internal.admin.actuator;

import org.jspecify.annotations.NullMarked;
