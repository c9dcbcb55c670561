/** Applies runtime overrides to a limit's declared quota. */
@NullMarked
package io.ratelimit.internal.definition.override;

import org.jspecify.annotations.NullMarked;
