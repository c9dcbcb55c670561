/** Runs SQL statements with a timeout, on any supported database. */
@NullMarked
package io.ratelimit.internal.platform.sql;

import org.jspecify.annotations.NullMarked;
