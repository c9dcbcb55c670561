/** The interface through which the remote store sends compare-and-swap operations to Redis, SQL or a custom store. */
@NullMarked
package io.ratelimit.internal.store.driver;

import org.jspecify.annotations.NullMarked;
