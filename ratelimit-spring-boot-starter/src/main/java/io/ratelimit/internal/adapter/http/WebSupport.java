package io.ratelimit.internal.adapter.http;

import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.response.ErrorFormat;
import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.engine.RateLimitEngine;
import java.util.function.Supplier;

/** The components and settings that all HTTP requests share. */
public record WebSupport(
        RateLimitEngine engine,
        PathLimits pathLimits,
        CheckDeferrer checkDeferrer,
        AccessLists accessLists,
        ClientAddressResolver addressResolver,
        IdentityResolver identityResolver,
        QuotaHeaders quotaHeaders,
        ErrorFormat errorFormat,
        Supplier<ReservedPaths> reservedPaths,
        GrpcMethods grpcMethods,
        ContainerLimits containerLimits) {

    /**
     * The servlet container's request thread count, and the maximum size of a form body that the container parses.
     */
    public record ContainerLimits(int threadCount, int maxFormBytes) {}
}
