/** Reports the status of the bucket store and the policy repository to the actuator's health endpoint. */
@NullMarked
package io.ratelimit.internal.telemetry.health;

import org.jspecify.annotations.NullMarked;
