package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.config.InvalidLimitException;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.InitializingBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.annotation.MergedAnnotation;
import org.springframework.core.annotation.MergedAnnotationPredicates;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.stereotype.Controller;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * The limited methods of one class. Each method maps to the annotations that apply to it: first the class-level
 * annotations, and then its own. If several classes or methods in the type hierarchy are annotated, only the
 * annotations of the nearest class and the nearest method apply.
 */
record AnnotatedClass(Class<?> type, boolean isController, Map<Method, List<AnnotationUsage>> methods) {

    private static final List<String> MAPPING_ANNOTATIONS = List.of(
            "org.springframework.web.bind.annotation.RequestMapping",
            "org.springframework.web.service.annotation.HttpExchange",
            "org.springframework.messaging.handler.annotation.MessageMapping",
            "org.springframework.messaging.simp.annotation.SubscribeMapping",
            "org.springframework.graphql.data.method.annotation.SchemaMapping",
            "org.springframework.graphql.data.method.annotation.BatchMapping");

    /**
     * A class-level limit excludes the methods of these types, because calls by the Spring container must not be
     * rejected.
     */
    private static final List<Class<?>> INFRASTRUCTURE_TYPES = List.of(
            Object.class,
            AutoCloseable.class,
            DisposableBean.class,
            InitializingBean.class,
            Ordered.class,
            SmartInitializingSingleton.class,
            SmartLifecycle.class);

    static AnnotatedClass of(Class<?> type) {
        if (!AnnotationUtils.isCandidateClass(type, RateLimited.class)) {
            return new AnnotatedClass(type, false, Map.of());
        }
        boolean isControllerClass = getMergedAnnotations(type).isPresent(Controller.class) || isGrpcService(type);
        List<AnnotationUsage> classUsages = findUsages(type, type, null);
        Map<Method, List<AnnotationUsage>> methods = new TreeMap<>(Comparator.comparing(Method::toString));
        for (Method declaredMethod :
                ReflectionUtils.getUniqueDeclaredMethods(type, ReflectionUtils.USER_DECLARED_METHODS)) {
            List<AnnotationUsage> usages = new ArrayList<>();
            if (!classUsages.isEmpty()
                    && (isControllerClass ? isMappedHandler(declaredMethod) : isBusinessMethod(declaredMethod))) {
                usages.addAll(classUsages);
            }
            if (!usages.isEmpty() || getMergedAnnotations(declaredMethod).isPresent(RateLimited.class)) {
                Method method = AopUtils.getMostSpecificMethod(declaredMethod, type);
                usages.addAll(findUsages(method, type, method));
                methods.put(method, usages);
            }
        }
        if (!classUsages.isEmpty() && methods.isEmpty()) {
            throw new InvalidLimitException(
                    classUsages.getFirst().describeOrigin(),
                    "limits nothing, because the class has no " + (isControllerClass ? "request-mapped" : "public")
                            + " method",
                    "Make a method public, or annotate the method");
        }
        return new AnnotatedClass(type, isControllerClass, new LinkedHashMap<>(methods));
    }

    static boolean isMappedHandler(Method method) {
        return MAPPING_ANNOTATIONS.stream().anyMatch(getMergedAnnotations(method)::isPresent) || isGrpcMethod(method);
    }

    private static boolean isGrpcService(Class<?> type) {
        return ClassUtils.getAllInterfacesForClassAsSet(type).stream()
                .anyMatch(serviceType -> serviceType.getName().equals("io.grpc.BindableService"));
    }

    /** Returns whether {@code method} overrides a method of a generated gRPC base class, or has the signature of one. */
    private static boolean isGrpcMethod(Method method) {
        Class<?> serviceType = method.getDeclaringClass();
        return isGrpcService(serviceType)
                && Modifier.isPublic(method.getModifiers())
                && !Modifier.isFinal(method.getModifiers())
                && (Stream.of(method.getParameterTypes())
                                .anyMatch(type -> type.getName().equals("io.grpc.stub.StreamObserver"))
                        || (serviceType.getSuperclass().getName().endsWith("ImplBase")
                                && isDeclaredBy(serviceType.getSuperclass(), method)
                                && isBusinessMethod(method)));
    }

    private static boolean isBusinessMethod(Method method) {
        int modifiers = method.getModifiers();
        return Modifier.isPublic(modifiers)
                && !Modifier.isStatic(modifiers)
                && !(Modifier.isFinal(modifiers)
                        && method.getDeclaringClass().getName().matches("(java|org\\.springframework)\\..*"))
                && INFRASTRUCTURE_TYPES.stream().noneMatch(type -> isDeclaredBy(type, method));
    }

    private static boolean isDeclaredBy(Class<?> type, Method method) {
        return type.isAssignableFrom(method.getDeclaringClass())
                && ClassUtils.hasMethod(type, method.getName(), method.getParameterTypes());
    }

    private static MergedAnnotations getMergedAnnotations(AnnotatedElement element) {
        return MergedAnnotations.from(element, MergedAnnotations.SearchStrategy.TYPE_HIERARCHY);
    }

    private static List<AnnotationUsage> findUsages(AnnotatedElement element, Class<?> owner, @Nullable Method method) {
        List<AnnotationUsage> usages = new ArrayList<>();
        getMergedAnnotations(element).stream(RateLimited.class)
                .filter(MergedAnnotationPredicates.firstRunOf(MergedAnnotation::getAggregateIndex))
                .forEach(mergedAnnotation -> {
                    int unnamedCount = (int) usages.stream()
                            .filter(usage -> usage.annotation().name().isEmpty())
                            .count();
                    usages.add(new AnnotationUsage(
                            mergedAnnotation.synthesize(),
                            owner,
                            method,
                            requireNonNullElse(mergedAnnotation.getSource(), element),
                            unnamedCount + 1));
                });
        return usages;
    }
}
