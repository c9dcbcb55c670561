/** Reports each decision to statistics, metrics and events. */
@NullMarked
package io.ratelimit.internal.engine.observer;

import org.jspecify.annotations.NullMarked;
