/** The annotation that declares a limit, and its options. */
package io.ratelimit.annotation;
