/** Binds and validates the properties under {@code ratelimit}. */
@NullMarked
package io.ratelimit.internal.properties;

import org.jspecify.annotations.NullMarked;
