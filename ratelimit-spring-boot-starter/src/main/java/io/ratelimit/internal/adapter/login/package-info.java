/** Limits Spring Security's password checks. */
@NullMarked
package io.ratelimit.internal.adapter.login;

import org.jspecify.annotations.NullMarked;
