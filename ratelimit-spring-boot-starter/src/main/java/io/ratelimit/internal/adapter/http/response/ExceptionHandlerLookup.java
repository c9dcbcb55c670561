package io.ratelimit.internal.adapter.http.response;

import static java.util.Objects.requireNonNull;

import io.ratelimit.RateLimitException;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;
import org.springframework.http.MediaType;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.method.ControllerAdviceBean;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.method.annotation.ExceptionHandlerMappingInfo;
import org.springframework.web.method.annotation.ExceptionHandlerMethodResolver;

/**
 * Finds the application's {@code @ExceptionHandler} method for an exception. Catch-all handlers are ignored for a
 * {@link RateLimitException}.
 */
public final class ExceptionHandlerLookup {

    private final Map<Class<?>, ExceptionHandlerMethodResolver> resolvers = new ConcurrentHashMap<>();
    private final Supplier<List<ControllerAdviceBean>> adviceBeans;

    public ExceptionHandlerLookup(ApplicationContext context) {
        adviceBeans = SingletonSupplier.of(() -> ControllerAdviceBean.findAnnotatedBeans(context));
    }

    /**
     * Returns the exception handler for {@code exception}, or null if there is none. A method in the controller of
     * {@code handler} takes precedence over a method in a controller advice.
     */
    public @Nullable HandlerMethod findExceptionHandler(Throwable exception, @Nullable Object handler) {
        Class<?> controllerType = null;
        if (handler instanceof HandlerMethod handlerMethod) {
            controllerType = handlerMethod.getBeanType();
            Method method = findHandlerMethod(exception, controllerType);
            if (method != null) {
                return new HandlerMethod(handlerMethod.createWithResolvedBean().getBean(), method);
            }
        }
        for (ControllerAdviceBean advice : adviceBeans.get()) {
            Method method = advice.isApplicableToBeanType(controllerType)
                    ? findHandlerMethod(exception, requireNonNull(advice.getBeanType()))
                    : null;
            if (method != null) {
                return new HandlerMethod(advice.resolveBean(), method);
            }
        }
        return null;
    }

    private @Nullable Method findHandlerMethod(Throwable exception, Class<?> beanType) {
        ExceptionHandlerMethodResolver resolver =
                resolvers.computeIfAbsent(beanType, ExceptionHandlerMethodResolver::new);
        if (!(exception instanceof RateLimitException)) {
            return resolver.resolveMethodByThrowable(exception);
        }
        ExceptionHandlerMappingInfo mapping =
                resolver.resolveExceptionMappingByExceptionType(exception.getClass(), MediaType.ALL);
        return mapping != null
                        && mapping.getExceptionTypes().stream()
                                .anyMatch(handledType -> handledType.isInstance(exception)
                                        && RateLimitException.class.isAssignableFrom(handledType))
                ? mapping.getHandlerMethod()
                : null;
    }
}
