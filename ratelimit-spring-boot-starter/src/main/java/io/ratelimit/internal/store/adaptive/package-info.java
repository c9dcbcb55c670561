/** Keeps the state of adaptive limits, which is always in the memory of one instance. */
@NullMarked
package io.ratelimit.internal.store.adaptive;

import org.jspecify.annotations.NullMarked;
