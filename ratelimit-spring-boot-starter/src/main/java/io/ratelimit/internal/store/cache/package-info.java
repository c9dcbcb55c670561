/** Holds a store's entries on the heap, and evicts entries to stay within a memory budget. */
@NullMarked
package io.ratelimit.internal.store.cache;

import org.jspecify.annotations.NullMarked;
