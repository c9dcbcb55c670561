/** Defines each limit's request and result, and builds a call's requests from precompiled plans. */
@NullMarked
package io.ratelimit.internal.engine.plan;

import org.jspecify.annotations.NullMarked;
