/** Applies limits on Spring WebFlux. */
@NullMarked
package io.ratelimit.internal.adapter.http.reactive;

import org.jspecify.annotations.NullMarked;
