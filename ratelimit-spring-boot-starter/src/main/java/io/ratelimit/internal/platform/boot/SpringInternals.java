package io.ratelimit.internal.platform.boot;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BinaryOperator;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.util.ReflectionUtils;

/**
 * The only class that accesses Spring's private fields. Each method documents why no public API is sufficient. If a
 * Spring release has changed a field, the method logs the affected feature and the application starts without that
 * feature, unless the method documents that it throws.
 */
public final class SpringInternals {
    private static final Logger log = LoggerFactory.getLogger(SpringInternals.class);

    private SpringInternals() {}

    /**
     * Returns the topology configuration of a Lettuce connection {@code factory}, or null if the field cannot be read.
     * The factory has no getter for a static master/replica configuration.
     */
    public static @Nullable Object getRedisTopology(Object factory) {
        return tryFieldAccess(
                factory,
                "static master and replica nodes are not followed",
                fieldAccessor -> fieldAccessor.getPropertyValue("configuration"));
    }

    /**
     * Returns the Tomcat request that {@code facade} wraps. The servlet API does not expose the socket's peer, and the
     * facade has no getter for the wrapped request. Throws if the field cannot be read, because a client could
     * otherwise spoof its address.
     */
    public static Object getTomcatRequest(Object facade) {
        // This method runs for each request, and a DirectFieldAccessor is expensive to create.
        Field field = requireNonNull(ReflectionUtils.findField(facade.getClass(), "request"));
        ReflectionUtils.makeAccessible(field);
        return requireNonNull(ReflectionUtils.getField(field, facade));
    }

    /** Returns the request matchers of a Spring Security {@code filter}, which has no getter for them. */
    public static List<Object> getRequestMatchers(Object filter) {
        List<Object> matchers = new ArrayList<>();
        tryFieldAccess(filter, "a limit on its path needs stage: before-authentication", _ -> {
            ReflectionUtils.doWithFields(
                    filter.getClass(),
                    field -> {
                        ReflectionUtils.makeAccessible(field);
                        Optional.ofNullable(field.get(filter)).ifPresent(matchers::add);
                    },
                    field -> field.getType().getSimpleName().endsWith("Matcher"));
            return matchers;
        });
        return matchers;
    }

    /**
     * Replaces the scheduler of a WebFlux handler {@code adapter}. The scheduler is the only hook between argument
     * resolution and handler invocation. The public setter accepts only an executor, which has no access to the
     * request, and the application's scheduler and predicate have no getters.
     *
     * @param schedulerFactory receives the application's scheduler and blocking predicate, either of which may be null
     * @return true if the scheduler was replaced
     */
    public static boolean replaceHandlerScheduler(Object adapter, BinaryOperator<@Nullable Object> schedulerFactory) {
        return null
                != tryFieldAccess(
                        adapter,
                        "a handler with limits must return a Mono or a Flux to access its request",
                        fieldAccessor -> {
                            Object scheduler = schedulerFactory.apply(
                                    fieldAccessor.getPropertyValue("scheduler"),
                                    fieldAccessor.getPropertyValue("blockingMethodPredicate"));
                            fieldAccessor.setPropertyValue("scheduler", scheduler);
                            return scheduler;
                        });
    }

    /**
     * Replaces the exception handler resolvers of {@code adapter}. WebFlux has no hook that runs before an exception
     * reaches the application's catch-all handlers.
     */
    @SuppressWarnings("unchecked")
    public static void replaceExceptionResolvers(
            Object adapter, Map<?, ?> resolversByController, UnaryOperator<Object> adviceResolverFactory) {
        tryFieldAccess(adapter, "catch-all exception handlers receive rejections", fieldAccessor -> {
            ((Map<Object, Object>) requireNonNull(
                            fieldAccessor.getPropertyValue("methodResolver.exceptionHandlerAdviceCache")))
                    .replaceAll((advice, resolver) -> adviceResolverFactory.apply(advice));
            fieldAccessor.setPropertyValue("methodResolver.exceptionHandlerCache", resolversByController);
            return resolversByController;
        });
    }

    /**
     * Applies {@code wrapper} to each field of {@code filter} that has the type {@code fieldType}. A Spring Security
     * filter may hold an authentication manager that is not a bean and has no getter or setter. Throws if a field
     * cannot be replaced, because password checks would otherwise not be limited.
     */
    @SuppressWarnings("unchecked")
    public static <T> void wrapFields(Object filter, Class<? extends T> fieldType, UnaryOperator<T> wrapper) {
        ReflectionUtils.doWithFields(
                filter.getClass(),
                field -> {
                    ReflectionUtils.makeAccessible(field);
                    Object value = field.get(filter);
                    field.set(filter, value == null ? null : wrapper.apply((T) value));
                },
                field -> field.getType() == fieldType
                        && !Modifier.isStatic(field.getModifiers())
                        && !filter.getClass().isRecord());
    }

    /**
     * Reads a field that has a public setter but no public getter, so that the caller can wrap its value. Throws if the
     * field cannot be read, because a limit would otherwise not apply.
     */
    @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
    public static <T> @Nullable T getField(Object target, String fieldName) {
        return (T) new DirectFieldAccessor(target).getPropertyValue(fieldName);
    }

    /**
     * Returns the field {@code fieldName} of {@code target}. Logs {@code consequence} and returns null if the field
     * cannot be read.
     */
    public static @Nullable Object findField(Object target, String fieldName, String consequence) {
        return tryFieldAccess(target, consequence, fieldAccessor -> fieldAccessor.getPropertyValue(fieldName));
    }

    /**
     * Sets the interceptor list of {@code restClientBuilder} to null. A {@code RestClient} buffers request bodies
     * whenever the list is not null, even if the list is empty.
     */
    public static void clearInterceptors(Object restClientBuilder) {
        new DirectFieldAccessor(restClientBuilder).setPropertyValue("interceptors", null);
    }

    private static @Nullable Object tryFieldAccess(
            Object target, String consequence, Function<DirectFieldAccessor, @Nullable Object> accessFunction) {
        try {
            return accessFunction.apply(new DirectFieldAccessor(target));
        } catch (RuntimeException | LinkageError e) {
            log.warn(
                    "Cannot access a private field of {}, so {}: {}",
                    target.getClass().getName(),
                    consequence,
                    e.toString());
            return null;
        }
    }
}
