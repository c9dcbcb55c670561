/** Serves the console's page, which calls the actuator endpoint. */
@NullMarked
package io.ratelimit.internal.admin.console;

import org.jspecify.annotations.NullMarked;
