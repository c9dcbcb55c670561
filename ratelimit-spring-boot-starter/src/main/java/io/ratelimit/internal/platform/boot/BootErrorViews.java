package io.ratelimit.internal.platform.boot;

import jakarta.servlet.http.HttpServletRequest;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;
import org.springframework.http.HttpStatus;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import org.springframework.web.servlet.ModelAndView;

/** Resolves an error view through the application's {@code ErrorViewResolver} beans, in bean order. */
public final class BootErrorViews {
    private static final @Nullable Method RESOLVE_ERROR_VIEW_METHOD = BootTypes.ERROR_VIEW_RESOLVER
            .findClass()
            .map(type -> ClassUtils.getMethod(
                    type, "resolveErrorView", HttpServletRequest.class, HttpStatus.class, Map.class))
            .orElse(null);

    private BootErrorViews() {}

    public static @Nullable ModelAndView resolveErrorView(
            ApplicationContext context, HttpServletRequest request, HttpStatus status, Map<String, Object> model) {
        Method resolveMethod = RESOLVE_ERROR_VIEW_METHOD;
        if (resolveMethod == null) {
            return null;
        }
        return context.getBeanProvider(resolveMethod.getDeclaringClass())
                .orderedStream()
                .map(resolver ->
                        (ModelAndView) ReflectionUtils.invokeMethod(resolveMethod, resolver, request, status, model))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }
}
