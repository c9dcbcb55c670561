/** The counters that each limit keeps in this instance. */
@NullMarked
package io.ratelimit.internal.definition.statistics;

import org.jspecify.annotations.NullMarked;
