/** Applies a call's requests to the store, so that the requests succeed or fail together. */
@NullMarked
package io.ratelimit.internal.engine.decision;

import org.jspecify.annotations.NullMarked;
