/** Identifies callers and reports rejections on GraphQL. */
@NullMarked
package io.ratelimit.internal.adapter.graphql;

import org.jspecify.annotations.NullMarked;
