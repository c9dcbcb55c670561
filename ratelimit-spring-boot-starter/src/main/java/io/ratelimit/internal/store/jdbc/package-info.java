/** The driver for SQL databases: the statements, dedicated connections, and the removal of expired rows. */
@NullMarked
package io.ratelimit.internal.store.jdbc;

import org.jspecify.annotations.NullMarked;
