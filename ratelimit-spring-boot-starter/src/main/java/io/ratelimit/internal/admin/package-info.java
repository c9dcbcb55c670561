/** The operations that the actuator, the REST API and the console share. */
@NullMarked
package io.ratelimit.internal.admin;

import org.jspecify.annotations.NullMarked;
