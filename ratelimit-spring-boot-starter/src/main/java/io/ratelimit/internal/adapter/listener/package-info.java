/** Delays a message until its listener's limits admit it. Each broker has an adapter in a subpackage. */
@NullMarked
package io.ratelimit.internal.adapter.listener;

import org.jspecify.annotations.NullMarked;
