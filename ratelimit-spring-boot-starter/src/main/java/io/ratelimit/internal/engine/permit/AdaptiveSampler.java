package io.ratelimit.internal.engine.permit;

import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.model.CallSample;

/** Describes a completed call to the estimator of its adaptive limit. */
final class AdaptiveSampler {
    /** Identifies a handler's responses with a 4xx status, which usually take less work than its other responses. */
    private record ClientErrorHandler(Object handler) {}

    private AdaptiveSampler() {}

    static CallSample createSample(LimitRequest request, boolean failed) {
        // Only the bindings of paths and hosts have path variables. Their calls are complete HTTP exchanges.
        if (request.variables().pathVariables() == null) {
            return new CallSample(
                    request.binding() == null ? "" : request.binding().getLocation(),
                    failed ? CallSample.Kind.FAILURE : CallSample.Kind.SUCCESS);
        }
        Object handler = request.getCall().getHandlerId();
        // The response of a failed call may already have been recycled, so its status is not read.
        if (failed) {
            return new CallSample(handler, CallSample.Kind.FAILURE);
        }
        return switch (request.getCall().getResponseStatus() / 100) {
            case 1 -> CallSample.NONE;
            case 4 -> new CallSample(new ClientErrorHandler(handler), CallSample.Kind.SUCCESS);
            case 5 -> new CallSample(handler, CallSample.Kind.FAILURE);
            default -> new CallSample(handler, CallSample.Kind.SUCCESS);
        };
    }
}
