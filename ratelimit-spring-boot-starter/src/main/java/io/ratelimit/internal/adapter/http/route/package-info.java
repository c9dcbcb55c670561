/** Compiles path limits, and finds those that match a request. */
@NullMarked
package io.ratelimit.internal.adapter.http.route;

import org.jspecify.annotations.NullMarked;
