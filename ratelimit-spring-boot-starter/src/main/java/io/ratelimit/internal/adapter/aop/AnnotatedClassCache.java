package io.ratelimit.internal.adapter.aop;

import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.util.ClassUtils;

/** Reads the annotations of each class once, and caches the result for every class that is looked up. */
final class AnnotatedClassCache {

    private final Map<Class<?>, AnnotatedClass> classesByType = new ConcurrentHashMap<>();

    /**
     * Returns the classes that declare limits for an instance of {@code runtimeClass}. A JDK proxy or a hidden class
     * has no stable name, so its interfaces are inspected instead.
     */
    List<AnnotatedClass> findLimitedClasses(Class<?> runtimeClass) {
        Stream<Class<?>> types = Proxy.isProxyClass(runtimeClass) || runtimeClass.isHidden()
                ? Arrays.stream(runtimeClass.getInterfaces())
                : Stream.of(ClassUtils.getUserClass(runtimeClass));
        return types.map(type -> classesByType.computeIfAbsent(type, AnnotatedClass::of))
                .filter(annotatedClass -> !annotatedClass.methods().isEmpty())
                .toList();
    }

    /** Returns the class whose limits apply to {@code invokedMethod}, or null if the method has no limits. */
    @Nullable
    AnnotatedClass findLimitingClass(Class<?> runtimeClass, Method invokedMethod) {
        for (AnnotatedClass annotatedClass : findLimitedClasses(runtimeClass)) {
            if (annotatedClass
                    .methods()
                    .containsKey(AopUtils.getMostSpecificMethod(invokedMethod, annotatedClass.type()))) {
                return annotatedClass;
            }
        }
        return null;
    }

    /** Returns the cached classes that have limits, sorted by name. */
    List<AnnotatedClass> listLimitedClasses() {
        return classesByType.values().stream()
                .filter(annotatedClass -> !annotatedClass.methods().isEmpty())
                .sorted(Comparator.comparing(
                        annotatedClass -> annotatedClass.type().getName()))
                .toList();
    }
}
