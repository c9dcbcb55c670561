/** Keeps buckets in a shared store, by batched compare-and-swap. */
@NullMarked
package io.ratelimit.internal.store.remote;

import org.jspecify.annotations.NullMarked;
