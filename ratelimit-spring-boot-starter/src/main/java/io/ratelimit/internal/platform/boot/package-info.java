/** Hides the differences between the supported versions of Spring Boot. */
@NullMarked
package io.ratelimit.internal.platform.boot;

import org.jspecify.annotations.NullMarked;
