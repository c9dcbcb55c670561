package io.ratelimit.internal.adapter.http;

/** Describes the application's gRPC methods without a gRPC type, because gRPC is an optional dependency. */
public interface GrpcMethods {
    /** @param path has the form {@code /package.Service/Method} */
    boolean isUnaryMethod(String path);
}
