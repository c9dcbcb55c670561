/** Limits calls to other hosts. */
@NullMarked
package io.ratelimit.internal.adapter.outbound;

import org.jspecify.annotations.NullMarked;
