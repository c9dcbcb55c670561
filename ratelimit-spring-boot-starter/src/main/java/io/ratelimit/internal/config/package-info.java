/** Parses one configuration value, and reports an invalid value with its origin. */
@NullMarked
package io.ratelimit.internal.config;

import org.jspecify.annotations.NullMarked;
