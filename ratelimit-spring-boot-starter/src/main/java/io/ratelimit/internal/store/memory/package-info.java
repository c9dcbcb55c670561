/** Keeps buckets on the heap. */
@NullMarked
package io.ratelimit.internal.store.memory;

import org.jspecify.annotations.NullMarked;
