/** Parses IP addresses and CIDR blocks. */
@NullMarked
package io.ratelimit.internal.platform.net;

import org.jspecify.annotations.NullMarked;
