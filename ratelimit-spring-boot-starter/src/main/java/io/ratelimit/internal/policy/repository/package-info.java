/** Stores a log of opaque entries in memory, Redis or SQL. */
@NullMarked
package io.ratelimit.internal.policy.repository;

import org.jspecify.annotations.NullMarked;
