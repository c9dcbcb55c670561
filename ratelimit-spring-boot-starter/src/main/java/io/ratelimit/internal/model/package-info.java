/**
 * The immutable values that the algorithms, the stores and the engine exchange: quotas, commands, outcomes and
 * receipts.
 */
@NullMarked
package io.ratelimit.internal.model;

import org.jspecify.annotations.NullMarked;
