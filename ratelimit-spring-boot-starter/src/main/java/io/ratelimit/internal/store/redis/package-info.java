/** The Redis store driver, with its Lua scripts and its dedicated connection. */
@NullMarked
package io.ratelimit.internal.store.redis;

import org.jspecify.annotations.NullMarked;
