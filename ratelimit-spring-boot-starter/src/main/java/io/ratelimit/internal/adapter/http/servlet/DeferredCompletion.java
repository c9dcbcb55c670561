package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.engine.permit.CallPermit;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpEntity;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.context.request.async.WebAsyncTask;
import org.springframework.web.servlet.mvc.method.annotation.ResponseBodyEmitter;
import org.springframework.web.servlet.mvc.method.annotation.StreamingResponseBody;

/** The permit and outcome of a handler whose work continues asynchronously after the handler returns. */
record DeferredCompletion(
        CallPermit permit,
        @Nullable Object result,
        @Nullable Throwable exception) {
    /** Returns whether Spring MVC continues the work of a handler after it has returned {@code returnValue}. */
    static boolean isAsynchronous(@Nullable Object returnValue) {
        Object body = returnValue instanceof HttpEntity<?> entity ? entity.getBody() : returnValue;
        return isAsyncResultType(returnValue)
                || body instanceof ResponseBodyEmitter
                || body instanceof StreamingResponseBody;
    }

    private static boolean isAsyncResultType(@Nullable Object returnValue) {
        return returnValue instanceof Callable
                || returnValue instanceof WebAsyncTask
                || returnValue instanceof DeferredResult;
    }

    /** @param asyncResult the result or the failure of the asynchronous processing */
    DeferredCompletion withAsyncResult(@Nullable Object asyncResult) {
        return asyncResult instanceof Throwable failure
                ? new DeferredCompletion(permit, null, failure)
                : new DeferredCompletion(permit, isAsyncResultType(result) ? asyncResult : result, null);
    }

    CompletableFuture<Void> completeCall() {
        return permit.completeCall(result, exception);
    }
}
