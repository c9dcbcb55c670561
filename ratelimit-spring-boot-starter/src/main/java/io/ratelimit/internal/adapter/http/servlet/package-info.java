/** Applies limits on a servlet container, with or without Spring MVC. */
@NullMarked
package io.ratelimit.internal.adapter.http.servlet;

import org.jspecify.annotations.NullMarked;
