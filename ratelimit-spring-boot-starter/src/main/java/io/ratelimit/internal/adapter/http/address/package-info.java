/** Resolves a client's IP address behind trusted proxies. */
@NullMarked
package io.ratelimit.internal.adapter.http.address;

import org.jspecify.annotations.NullMarked;
