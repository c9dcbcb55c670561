package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNull;

import io.ratelimit.Permit;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.DetachedCall;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.caller.ReactiveIdentities;
import io.ratelimit.internal.engine.ActiveCallStack;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.permit.ReactivePermits;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.platform.thread.Threads;
import java.lang.reflect.Method;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.reactivestreams.Publisher;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.core.KotlinDetector;
import org.springframework.core.MethodParameter;
import org.springframework.core.ReactiveAdapter;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.util.ClassUtils;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.Context;
import reactor.util.context.ContextView;

/**
 * The strategy for a method that returns a reactive type such as {@code Mono} or {@code Flux}, and for a Kotlin
 * suspending function, which Spring's proxy adapts to a publisher. Each subscription counts as one call, and the method
 * is invoked only after the subscription is admitted.
 */
record PublisherStrategy(LimitedMethod method, ReactiveAdapter adapter) implements InvocationStrategy {
    @Override
    public LimitedMethod getLimitedMethod() {
        return method;
    }
    /** Returns a strategy for {@code declaredMethod}, or null if its result cannot be adapted to a publisher. */
    static @Nullable InvocationStrategy of(Method declaredMethod, LimitedMethod method) {
        Class<?> returnType = declaredMethod.getReturnType();
        if (KotlinDetector.isSuspendingFunction(declaredMethod)
                && ClassUtils.isPresent(
                        "kotlinx.coroutines.reactor.MonoKt", InvocationStrategy.class.getClassLoader())) {
            boolean returnsFlow = new MethodParameter(declaredMethod, -1)
                    .getParameterType()
                    .getName()
                    .equals("kotlinx.coroutines.flow.Flow");
            returnType = returnsFlow ? Flux.class : Mono.class;
        }
        ReactiveAdapter adapter = ReactiveAdapterRegistry.getSharedInstance().getAdapter(returnType);
        return adapter != null
                        && adapter.getReactiveType() == returnType
                        && !CompletionStage.class.isAssignableFrom(returnType)
                ? new PublisherStrategy(method, adapter)
                : null;
    }

    @Override
    public Object invoke(MethodInvocation invocation) {
        CallContext assemblyCall = method.callResolver().get();
        return adaptToReturnType(
                adapter.isMultiValue()
                        ? Flux.deferContextual(context -> startCall(context, assemblyCall, invocation))
                        : Mono.deferContextual(context -> toMono(startCall(context, assemblyCall, invocation))));
    }

    @Override
    public Object invokeWithPermit(CallContext call, CallPermit permit, MethodInvocation invocation) {
        Publisher<Object> values = invokeWithPermitContext(call, permit, invocation);
        return adaptToReturnType(adapter.isMultiValue() ? values : toMono(values));
    }

    private Object adaptToReturnType(Publisher<Object> values) {
        return requireNonNull(adapter.fromPublisher(values));
    }

    private static Mono<Object> toMono(Publisher<Object> values) {
        return values instanceof Mono<Object> mono ? mono : Flux.from(values).singleOrEmpty();
    }

    /** Starts the call of one subscription. A step whose result is already available adds no operator. */
    private Publisher<Object> startCall(ContextView context, CallContext assemblyCall, MethodInvocation invocation) {
        // A MethodInvocation can proceed through its interceptor chain only once, so each subscription uses a copy.
        MethodInvocation invocationCopy = invocation instanceof ProxyMethodInvocation proxyInvocation
                ? proxyInvocation.invocableClone()
                : invocation;
        IdentityResolver identityResolver = method.callResolver().getIdentityResolver();
        CallContext contextCall = context.getOrDefault(CallContext.class, null);
        CallContext call =
                contextCall == null || (contextCall.getRequest() == null && assemblyCall.getRequest() != null)
                        ? assemblyCall
                        : contextCall;
        if (!context.hasKey(identityResolver.getContextKey())
                || (call.getRequest() != null && call.getIdentity().getName() != null)) {
            return admitAndInvoke(call, invocationCopy);
        }
        // The user may have been authenticated after the call context was created: by a later filter, or on a
        // connection after its handshake.
        return ReactiveIdentities.resolveIdentity(context, identityResolver)
                .filter(user -> user.getName() != null)
                .doOnNext(call::onAuthenticated)
                .map(user -> call.getRequest() != null ? call : DetachedCall.of(call, user))
                .defaultIfEmpty(call)
                .flatMapMany(authenticatedCall -> admitAndInvoke(authenticatedCall, invocationCopy));
    }

    /**
     * Acquires the permits for {@code call}, and then invokes the method. If no limit has {@code maxWait}, a servlet
     * request thread blocks for the store round trip, so that the method runs with the request's thread-local state.
     */
    private Publisher<Object> admitAndInvoke(CallContext call, MethodInvocation invocation) {
        boolean isServletRequestThread =
                !Threads.isEventLoop() && method.callResolver().get().getRequest() != null;
        if (isServletRequestThread && !method.plan().mayWait()) {
            return invokeWithPermitContext(call, method.admitCall(call, invocation), invocation);
        }
        CompletableFuture<CallPermit> permitFuture = method.admitCallAsync(
                call, invocation, method.engine().getCallbackExecutor().mayCurrentThreadBlock());
        return permitFuture.state() == Future.State.SUCCESS
                ? invokeWithPermitContext(call, permitFuture.resultNow(), invocation)
                : ReactivePermits.toMono(permitFuture)
                        .flatMapMany(permit -> invokeWithPermitContext(call, permit, invocation));
    }

    private Publisher<Object> invokeWithPermitContext(
            CallContext call, CallPermit permit, MethodInvocation invocation) {
        Publisher<Object> values = invokeAndComplete(call, permit, invocation);
        Function<Context, Context> contextModifier = context -> withPermits(context, call, permit);
        return values instanceof Mono<Object> mono
                ? mono.contextWrite(contextModifier)
                : Flux.from(values).contextWrite(contextModifier);
    }

    /**
     * Returns {@code parentContext} with the permit of each limit stored under its {@link Permit#contextKey}. If the
     * method has only one limit, that permit is also stored under {@code Permit.class}.
     */
    private Context withPermits(Context parentContext, CallContext call, CallPermit permit) {
        Context permitContext = Context.empty();
        for (LimitBinding binding : method.plan().bindings()) {
            Permit limitPermit = ActiveCallStack.resolvePermit(binding.getLimit(), permit, call);
            permitContext =
                    permitContext.put(Permit.contextKey(binding.getLimit().getName()), limitPermit);
            permitContext =
                    method.plan().bindings().size() == 1 ? permitContext.put(Permit.class, limitPermit) : permitContext;
        }
        return parentContext.putAll(permitContext.readOnly());
    }

    private Publisher<Object> invokeAndComplete(CallContext call, CallPermit permit, MethodInvocation invocation) {
        Publisher<Object> methodPublisher;
        try {
            methodPublisher = adapter.toPublisher(method.invokeOrFallBack(call, permit, invocation));
        } catch (Throwable failure) {
            methodPublisher = Mono.error(failure);
        }
        if (!permit.requiresCompletion()) {
            return methodPublisher;
        }
        AtomicReference<@Nullable Object> lastValue = new AtomicReference<>();
        Function<@Nullable Throwable, Mono<Object>> completeCall = failure -> Mono.defer(
                () -> Mono.fromFuture(method.completeCallAsync(call, permit, lastValue.get(), failure), true));
        return Flux.from(methodPublisher)
                .doOnNext(lastValue::set)
                .doOnCancel(permit::completeCancelledCall)
                .onErrorResume(failure -> completeCall.apply(failure).then(Mono.error(failure)))
                .concatWith(completeCall.apply(null));
    }
}
