/** Identifies the callers of gRPC calls, applies the denylist and the overload limit, and converts rejections to statuses. */
@NullMarked
package io.ratelimit.internal.adapter.grpc;

import org.jspecify.annotations.NullMarked;
