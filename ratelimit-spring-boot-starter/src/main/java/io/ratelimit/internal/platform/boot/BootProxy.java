package io.ratelimit.internal.platform.boot;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import org.springframework.util.function.ThrowingFunction;

/** Implements an interface that the starter cannot be compiled against. */
final class BootProxy {
    private BootProxy() {}

    /** Creates a proxy of {@code interfaceType} whose only abstract method calls {@code implementation}. */
    @SuppressWarnings("ReferenceEquality") // A proxy is equal only to itself.
    static Object of(
            Class<?> interfaceType, String abstractMethodName, ThrowingFunction<Object[], Object> implementation) {
        return Proxy.newProxyInstance(
                interfaceType.getClassLoader(),
                new Class<?>[] {interfaceType},
                (proxy, method, arguments) -> switch (method.getName()) {
                    case "equals" -> proxy == arguments[0];
                    case "hashCode" -> System.identityHashCode(proxy);
                    case "toString" -> "The rate limiter's " + interfaceType.getSimpleName();
                    default ->
                        method.getName().equals(abstractMethodName) && !method.isDefault()
                                ? implementation.applyWithException(arguments)
                                : InvocationHandler.invokeDefault(proxy, method, arguments);
                });
    }
}
