/** Runtime hints for Spring AOT. This code runs only during AOT processing. */
@NullMarked
package io.ratelimit.internal.startup.aot;

import org.jspecify.annotations.NullMarked;
