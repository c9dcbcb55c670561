package io.ratelimit.internal.adapter.grpc;

import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.engine.RateLimitEngine;

/** The components that all gRPC calls share. */
public record GrpcSupport(
        RateLimitEngine engine,
        AccessLists accessLists,
        ClientAddressResolver addressResolver,
        IdentityResolver identityResolver) {
    public static final String HEALTH_SERVICE = "grpc.health.v1.Health";

    /** Throws if the caller of {@code call} is on the denylist, unless the call is a health check. */
    void rejectIfDenylisted(GrpcCall call) {
        if (accessLists.isDenylisted(call, engine.getTicker()) && !call.isHealthCheck()) {
            throw accessLists.recordDenial();
        }
    }
}
