/** Identifies the caller on any thread and for any protocol. No other package uses Spring Security's user model. */
@NullMarked
package io.ratelimit.internal.caller;

import org.jspecify.annotations.NullMarked;
