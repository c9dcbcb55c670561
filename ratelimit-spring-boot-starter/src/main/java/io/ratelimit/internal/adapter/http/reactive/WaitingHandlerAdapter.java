package io.ratelimit.internal.adapter.http.reactive;

import io.ratelimit.internal.engine.permit.CallPermit;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.springframework.context.ApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.ui.Model;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.BindingContext;
import org.springframework.web.reactive.HandlerAdapter;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** Resumes a suspended handler that does not return a publisher, after the handler's permit has been acquired. */
public final class WaitingHandlerAdapter implements HandlerAdapter, Ordered {
    private final Predicate<HandlerMethod> mayWait;
    private final Supplier<HandlerAdapter> delegateAdapter;
    private final ReactiveRejectionHandler rejectionHandler;

    public WaitingHandlerAdapter(
            Predicate<HandlerMethod> mayWait, ApplicationContext context, ReactiveRejectionHandler rejectionHandler) {
        this.mayWait = mayWait;
        this.delegateAdapter =
                SingletonSupplier.of(() -> context.getBean("requestMappingHandlerAdapter", HandlerAdapter.class));
        this.rejectionHandler = rejectionHandler;
    }

    @Override
    public int getOrder() {
        return 0;
    }

    @Override
    public boolean supports(Object handler) {
        return handler instanceof HandlerMethod handlerMethod && mayWait.test(handlerMethod);
    }

    @Override
    public Mono<HandlerResult> handle(ServerWebExchange exchange, Object handler) {
        return delegateAdapter.get().handle(exchange, handler).singleOptional().flatMap(placeholderResult -> {
            ReactiveCall call = ReactiveCall.findCall(exchange);
            HandlerExecution.SuspendedCall suspendedCall =
                    call == null ? null : call.handlerExecution.getSuspendedCall();
            if (call == null || suspendedCall == null) {
                return Mono.justOrEmpty(placeholderResult);
            }
            HandlerMethod handlerMethod = (HandlerMethod) handler;
            return Mono.fromFuture(suspendedCall.permitFuture())
                    .publishOn(suspendedCall.scheduler())
                    .flatMap(permit -> call.handlerExecution.runHandler(
                            call, () -> resumeHandler(suspendedCall, permit, handlerMethod, placeholderResult)))
                    .onErrorResume(failure -> rejectionHandler.handleFailure(exchange, handlerMethod, failure));
        });
    }

    /**
     * Runs the continuation of {@code suspendedCall}, and wraps its return value in a {@link HandlerResult}. Returns an
     * empty {@code Mono}, as WebFlux does, if the handler writes the response itself and returns null.
     */
    private static Mono<HandlerResult> resumeHandler(
            HandlerExecution.SuspendedCall suspendedCall,
            CallPermit permit,
            HandlerMethod handlerMethod,
            Optional<HandlerResult> placeholderResult) {
        Object returnValue;
        try {
            returnValue = suspendedCall.continuation().run(permit);
        } catch (Throwable failure) {
            return Mono.error(failure);
        }
        if (placeholderResult.isEmpty() && returnValue == null) {
            return Mono.empty();
        }
        BindingContext bindingContext =
                placeholderResult.map(HandlerResult::getBindingContext).orElseGet(BindingContext::new);
        for (Object argument : suspendedCall.arguments()) {
            if (argument instanceof Model model) {
                bindingContext.getModel().mergeAttributes(model.asMap());
            }
        }
        HandlerResult result =
                new HandlerResult(handlerMethod, returnValue, handlerMethod.getReturnType(), bindingContext);
        placeholderResult.map(HandlerResult::getExceptionHandler).ifPresent(result::setExceptionHandler);
        return Mono.just(result);
    }
}
