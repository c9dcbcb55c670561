/** Detects outages and recoveries of the shared store. */
@NullMarked
package io.ratelimit.internal.store.remote.health;

import org.jspecify.annotations.NullMarked;
