/** One adapter for each HTTP client library. Each library is an optional dependency. */
@NullMarked
package io.ratelimit.internal.adapter.outbound.client;

import org.jspecify.annotations.NullMarked;
