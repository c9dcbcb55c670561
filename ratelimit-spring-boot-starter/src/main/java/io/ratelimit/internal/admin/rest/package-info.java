/** Implements the management REST API: routing, authorization and JSON serialization. */
@NullMarked
package io.ratelimit.internal.admin.rest;

import org.jspecify.annotations.NullMarked;
