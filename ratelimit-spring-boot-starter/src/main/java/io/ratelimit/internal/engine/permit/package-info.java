/** Completes an admitted call: refunds, settles or releases each limit's permits once. */
@NullMarked
package io.ratelimit.internal.engine.permit;

import org.jspecify.annotations.NullMarked;
