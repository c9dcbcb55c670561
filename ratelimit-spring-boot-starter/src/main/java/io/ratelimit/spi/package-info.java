/** Interfaces that an application can implement: a store for shared buckets, and the limiter's clock. */
@NullMarked
package io.ratelimit.spi;

import org.jspecify.annotations.NullMarked;
