package io.ratelimit.internal.platform.boot;

import java.lang.reflect.Method;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** Accesses Jetty's servlet classes, whose package depends on the Jakarta EE version. */
public final class BootJetty {
    private static final @Nullable Method GET_REQUEST = BootTypes.JETTY_SERVLET_REQUEST
            .findClass()
            .map(type -> ClassUtils.getMethod(type, "getRequest"))
            .orElse(null);

    private BootJetty() {}

    public static boolean isJettyServer(ListableBeanFactory beanFactory) {
        return BootTypes.JETTY_FACTORY
                .findClass()
                .filter(factoryType -> beanFactory.getBeanNamesForType(factoryType, true, false).length > 0)
                .isPresent();
    }

    /** Returns the Jetty core request that {@code servletRequest} wraps, or null on any other server. */
    public static @Nullable Object unwrapJettyRequest(Object servletRequest) {
        return GET_REQUEST != null && GET_REQUEST.getDeclaringClass().isInstance(servletRequest)
                ? ReflectionUtils.invokeMethod(GET_REQUEST, servletRequest)
                : null;
    }
}
