/** Maintains this instance's copy of the repository, and repairs a repository that has lost writes. */
@NullMarked
package io.ratelimit.internal.policy.replication;

import org.jspecify.annotations.NullMarked;
