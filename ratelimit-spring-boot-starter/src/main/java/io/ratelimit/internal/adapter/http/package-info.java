/** The state of one HTTP request, on either web stack. */
@NullMarked
package io.ratelimit.internal.adapter.http;

import org.jspecify.annotations.NullMarked;
