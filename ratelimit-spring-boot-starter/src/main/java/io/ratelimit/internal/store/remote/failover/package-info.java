/** Counts locally while the shared store is unreachable, and flushes the pending writes afterwards. */
@NullMarked
package io.ratelimit.internal.store.remote.failover;

import org.jspecify.annotations.NullMarked;
