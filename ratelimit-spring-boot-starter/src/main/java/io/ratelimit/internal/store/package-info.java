/** The {@code BucketStore} interface, and the routing of each request to its limit's store. */
@NullMarked
package io.ratelimit.internal.store;

import org.jspecify.annotations.NullMarked;
