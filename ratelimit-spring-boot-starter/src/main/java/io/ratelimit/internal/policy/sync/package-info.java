/** Polls the repository, writes changes to it, and deletes expired policies. */
@NullMarked
package io.ratelimit.internal.policy.sync;

import org.jspecify.annotations.NullMarked;
