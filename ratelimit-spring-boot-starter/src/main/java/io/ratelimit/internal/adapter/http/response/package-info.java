/** Writes quota headers and error bodies. */
@NullMarked
package io.ratelimit.internal.adapter.http.response;

import org.jspecify.annotations.NullMarked;
