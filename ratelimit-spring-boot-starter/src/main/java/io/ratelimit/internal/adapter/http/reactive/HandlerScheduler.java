package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.internal.caller.CallContext;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.springframework.web.method.HandlerMethod;
import reactor.core.CoreSubscriber;
import reactor.core.Disposable;
import reactor.core.Scannable;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/**
 * Invokes a handler after its arguments are resolved, with the request's {@link CallContext} bound to the thread. The
 * handler runs on the application's blocking executor if WebFlux would have run it there. Otherwise it runs on the
 * bounded elastic scheduler if a limit may block, and on the current thread if no limit blocks.
 */
record HandlerScheduler(
        Predicate<HandlerMethod> mayBlock,
        @Nullable Scheduler applicationScheduler,
        Predicate<HandlerMethod> usesApplicationScheduler)
        implements Scheduler {

    @Override
    public Disposable schedule(Runnable task) {
        ReactiveCall call = findCall(task);
        if (call == null || !(call.getHandler() instanceof HandlerMethod handler)) {
            return requireNonNullElseGet(applicationScheduler, Schedulers::immediate)
                    .schedule(task);
        }
        Scheduler defaultScheduler = mayBlock.test(handler) ? Schedulers.boundedElastic() : Schedulers.immediate();
        return call.handlerExecution.scheduleHandler(
                call,
                applicationScheduler != null && usesApplicationScheduler.test(handler)
                        ? applicationScheduler
                        : defaultScheduler,
                task);
    }

    private static @Nullable ReactiveCall findCall(Runnable task) {
        return task instanceof Scannable operator
                        && operator.scanUnsafe(Scannable.Attr.ACTUAL) instanceof CoreSubscriber<?> subscriber
                        && subscriber.currentContext().<Object>getOrDefault(CallContext.class, null)
                                instanceof ReactiveCall call
                ? call
                : null;
    }

    /**
     * Creates the worker for the steps that precede the handler. These steps switch threads only if the handler uses
     * {@code applicationScheduler}.
     */
    @Override
    public Worker createWorker() {
        if (applicationScheduler == null) {
            return Schedulers.immediate().createWorker();
        }
        Worker applicationWorker = applicationScheduler.createWorker();
        return new Worker() {
            @Override
            public Disposable schedule(Runnable task) {
                ReactiveCall call = findCall(task);
                return call != null
                                && call.getHandler() instanceof HandlerMethod handler
                                && usesApplicationScheduler.test(handler)
                        ? applicationWorker.schedule(task)
                        : Schedulers.immediate().schedule(task);
            }

            @Override
            public void dispose() {
                applicationWorker.dispose();
            }
        };
    }
}
