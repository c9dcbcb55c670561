package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.http.MediaType;
import org.springframework.web.method.ControllerAdviceBean;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.method.annotation.ExceptionHandlerMappingInfo;
import org.springframework.web.method.annotation.ExceptionHandlerMethodResolver;
import org.springframework.web.reactive.result.method.annotation.ArgumentResolverConfigurer;
import org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerAdapter;
import reactor.core.scheduler.Scheduler;

/**
 * Makes two changes to how WebFlux invokes controllers, for which WebFlux has no extension point.
 *
 * <p>Every handler runs through {@link HandlerScheduler}, so that the handler and the services that it calls can access
 * the current request.
 *
 * <p>Rate limit exceptions bypass WebFlux's exception handler lookup, so that a catch-all handler cannot turn a
 * rejection into a 500 response. {@link ReactiveRejectionHandler} invokes the handlers that declare a rate limit
 * exception type.
 */
public final class HandlerAdapterPostProcessor implements BeanPostProcessor {
    private final Predicate<HandlerMethod> mayBlock;

    /** @param mayBlock tests whether a handler's limits may block the calling thread */
    public HandlerAdapterPostProcessor(Predicate<HandlerMethod> mayBlock) {
        this.mayBlock = mayBlock;
    }

    @Override
    @SuppressWarnings("unchecked")
    public Object postProcessBeforeInitialization(Object bean, String beanName) {
        if (bean instanceof RequestMappingHandlerAdapter adapter) {
            boolean schedulerReplaced = SpringInternals.replaceHandlerScheduler(
                    adapter,
                    (applicationScheduler, blockingPredicate) -> new HandlerScheduler(
                            mayBlock,
                            (Scheduler) applicationScheduler,
                            applicationScheduler == null
                                    ? handler -> false
                                    : requireNonNullElse(
                                            (Predicate<HandlerMethod>) blockingPredicate,
                                            HandlerAdapterPostProcessor::isSynchronousHandler)));
            if (schedulerReplaced) {
                adapter.setBlockingMethodPredicate(handler -> true);
            }

            ArgumentResolverConfigurer resolverConfigurer =
                    requireNonNullElseGet(adapter.getArgumentResolverConfigurer(), ArgumentResolverConfigurer::new);
            resolverConfigurer.addCustomResolver(new ReactiveRejectionHandler.ExceptionArgumentResolver());
            adapter.setArgumentResolverConfigurer(resolverConfigurer);
        }
        return bean;
    }

    /** Returns true if WebFlux would run {@code handler} on the application's blocking executor by default. */
    private static boolean isSynchronousHandler(HandlerMethod handler) {
        return ReactiveAdapterRegistry.getSharedInstance()
                                .getAdapter(handler.getReturnType().getParameterType())
                        == null
                && !KotlinDetector.isSuspendingFunction(handler.getMethod());
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        if (bean instanceof RequestMappingHandlerAdapter adapter) {
            SpringInternals.replaceExceptionResolvers(
                    adapter,
                    new ControllerResolverCache(),
                    advice -> new FilteringExceptionResolver(
                            requireNonNull(((ControllerAdviceBean) advice).getBeanType())));
        }
        return bean;
    }

    private static final class ControllerResolverCache
            extends ConcurrentHashMap<Class<?>, ExceptionHandlerMethodResolver> {
        private static final long serialVersionUID = 1;

        @Override
        public ExceptionHandlerMethodResolver computeIfAbsent(
                Class<?> controllerType,
                Function<? super Class<?>, ? extends ExceptionHandlerMethodResolver> mappingFunction) {
            return super.computeIfAbsent(controllerType, FilteringExceptionResolver::new);
        }
    }

    private static final class FilteringExceptionResolver extends ExceptionHandlerMethodResolver {
        FilteringExceptionResolver(Class<?> handlerType) {
            super(handlerType);
        }

        @Override
        public @Nullable ExceptionHandlerMappingInfo resolveExceptionMapping(Throwable exception, MediaType mediaType) {
            return RateLimitExceptionFinder.findRateLimitException(exception) != null
                    ? null
                    : super.resolveExceptionMapping(exception, mediaType);
        }
    }
}
