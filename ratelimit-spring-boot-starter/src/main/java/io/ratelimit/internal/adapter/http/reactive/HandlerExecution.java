package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpEntity;
import reactor.core.Disposable;
import reactor.core.scheduler.Scheduler;

/**
 * The execution state of one request's handler: its scheduler, the permit that it waits for, and the arguments that are
 * retained until it runs.
 */
final class HandlerExecution {
    private static final Object[] NO_ARGUMENTS = {};

    /** A handler call that is waiting for its permit, and the scheduler on which the call resumes. */
    @SuppressWarnings("ArrayRecordComponent") // Instances are never compared.
    record SuspendedCall(
            CompletableFuture<CallPermit> permitFuture,
            @Nullable Object[] arguments,
            HttpCall.HandlerContinuation continuation,
            Scheduler scheduler) {}

    private final AtomicReference<@Nullable Object[]> retainedArguments = new AtomicReference<>(NO_ARGUMENTS);
    private volatile @Nullable Scheduler scheduler;
    private volatile @Nullable SuspendedCall suspendedCall;

    /**
     * A future that is incomplete while the handler runs. Cancelling the exchange only interrupts the handler's thread,
     * so the handler can outlive the exchange.
     */
    private volatile CompletableFuture<Void> handlerCompletion = Futures.COMPLETED;

    Disposable scheduleHandler(CallContext call, Scheduler handlerScheduler, Runnable handler) {
        scheduler = handlerScheduler;
        return handlerScheduler.schedule(() -> runHandler(call, () -> {
            handler.run();
            return call;
        }));
    }

    /** Runs {@code handler}, or the continuation of a suspended handler, with {@code call} bound to the thread. */
    <T> T runHandler(CallContext call, Supplier<T> handler) {
        CompletableFuture<Void> completion = new CompletableFuture<>();
        handlerCompletion = completion;
        try {
            return CurrentCall.runWithCall(call, handler);
        } finally {
            completion.complete(null);
        }
    }

    void runAfterHandler(Runnable action) {
        handlerCompletion.thenRun(action);
    }

    boolean canSuspend() {
        return scheduler != null && suspendedCall == null;
    }

    void suspendHandler(
            CompletableFuture<CallPermit> permitFuture,
            @Nullable Object[] arguments,
            HttpCall.HandlerContinuation continuation) {
        suspendedCall = new SuspendedCall(permitFuture, arguments, continuation, requireNonNull(scheduler));
    }

    @Nullable
    SuspendedCall getSuspendedCall() {
        return suspendedCall;
    }

    void retainArguments(@Nullable Object[] arguments) {
        retainedArguments.set(arguments);
    }

    /**
     * Cancels the wait for a permit and releases the buffers in the retained arguments, after the exchange has
     * completed. A handler that is still waiting will never run, so its buffers would otherwise leak.
     */
    void cancelAndReleaseArguments() {
        SuspendedCall currentSuspendedCall = suspendedCall;
        if (currentSuspendedCall != null) {
            currentSuspendedCall.permitFuture().cancel(false);
        }
        for (Object argument : requireNonNull(retainedArguments.getAndSet(NO_ARGUMENTS))) {
            releaseBuffer(argument);
        }
    }

    private static void releaseBuffer(@Nullable Object argument) {
        if (argument instanceof DataBuffer buffer) {
            DataBufferUtils.release(buffer);
        } else if (argument instanceof HttpEntity<?> entity) {
            releaseBuffer(entity.getBody());
        } else if (argument instanceof Optional<?> optional) {
            releaseBuffer(optional.orElse(null));
        }
    }
}
