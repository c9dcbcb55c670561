/** The allowlist and the denylist, which match callers by address or by user name. */
@NullMarked
package io.ratelimit.internal.definition.access;

import org.jspecify.annotations.NullMarked;
