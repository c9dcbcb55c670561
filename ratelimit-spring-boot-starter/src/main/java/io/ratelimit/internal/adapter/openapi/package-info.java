/** Adds limits to the application's OpenAPI document, through springdoc. */
@NullMarked
package io.ratelimit.internal.adapter.openapi;

import org.jspecify.annotations.NullMarked;
