/** Tracks the instances and the applications that share a store. */
@NullMarked
package io.ratelimit.internal.store.remote.membership;

import org.jspecify.annotations.NullMarked;
