/** Spring Boot auto-configuration that creates and connects the starter's beans. */
@NullMarked
package io.ratelimit.autoconfigure;

import org.jspecify.annotations.NullMarked;
