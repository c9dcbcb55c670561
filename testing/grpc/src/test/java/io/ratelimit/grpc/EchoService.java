package io.ratelimit.grpc;

import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import io.grpc.testing.protobuf.SimpleRequest;
import io.grpc.testing.protobuf.SimpleResponse;
import io.grpc.testing.protobuf.SimpleServiceGrpc;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import java.util.concurrent.CompletableFuture;

/** A generated gRPC service with one limited method of each kind. */
class EchoService extends SimpleServiceGrpc.SimpleServiceImplBase {
    private static final SimpleResponse RESPONSE = SimpleResponse.getDefaultInstance();

    private final RateLimiter rateLimiter;

    EchoService(RateLimiter rateLimiter) {
        this.rateLimiter = rateLimiter;
    }

    @Override
    @RateLimited(name = "unary", limit = 2, window = "1m")
    public void unaryRpc(SimpleRequest request, StreamObserver<SimpleResponse> responses) {
        if (request.getRequestMessage().equals("fail")) {
            responses.onError(Status.INTERNAL.asException());
        } else {
            responses.onNext(RESPONSE);
            responses.onCompleted();
        }
    }

    @Override
    @RateLimited(name = "download", key = "header('X-Tenant')", limit = 1, window = "1m")
    public void serverStreamingRpc(SimpleRequest request, StreamObserver<SimpleResponse> responses) {
        CompletableFuture.runAsync(
                        () -> rateLimiter.request("exports", "all").reserve().close())
                .whenComplete((_, failure) -> {
                    if (failure == null) {
                        responses.onNext(RESPONSE);
                        responses.onCompleted();
                    } else {
                        responses.onError(failure);
                    }
                });
    }

    @Override
    @RateLimited(name = "streams", algorithm = Algorithm.CONCURRENCY, limit = 1)
    public StreamObserver<SimpleRequest> bidiStreamingRpc(StreamObserver<SimpleResponse> responses) {
        return new StreamObserver<>() {
            @Override
            public void onNext(SimpleRequest request) {
                responses.onNext(RESPONSE);
            }

            @Override
            public void onError(Throwable failure) {}

            @Override
            public void onCompleted() {
                responses.onCompleted();
            }
        };
    }
}
