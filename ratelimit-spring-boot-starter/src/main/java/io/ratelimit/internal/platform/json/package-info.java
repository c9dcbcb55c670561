/** Reads and writes JSON, independently of the application's own configuration. */
@NullMarked
package io.ratelimit.internal.platform.json;

import org.jspecify.annotations.NullMarked;
