package io.ratelimit.internal.admin.rest;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.web.accept.ApiVersionStrategy;
import org.springframework.web.servlet.function.support.RouterFunctionMapping;
import org.springframework.web.util.ServletRequestPathUtils;

/** Exempts the management API, whose version is in its path, from the application's API versioning. */
public final class ApiVersionExemption implements BeanPostProcessor {

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        if (bean instanceof RouterFunctionMapping mapping && mapping.getApiVersionStrategy() != null) {
            mapping.setApiVersionStrategy(new Strategy(mapping.getApiVersionStrategy()));
        }
        return bean;
    }

    private record Strategy(ApiVersionStrategy delegate) implements ApiVersionStrategy {

        @Override
        public @Nullable Comparable<?> resolveParseAndValidateVersion(HttpServletRequest request) {
            return ManagementApi.PATH_PATTERN.matches(
                            ServletRequestPathUtils.parse(request).pathWithinApplication())
                    ? null
                    : delegate.resolveParseAndValidateVersion(request);
        }

        @Override
        public @Nullable String resolveVersion(HttpServletRequest request) {
            return delegate.resolveVersion(request);
        }

        @Override
        public Comparable<?> parseVersion(String version) {
            return delegate.parseVersion(version);
        }

        @Override
        public void validateVersion(@Nullable Comparable<?> version, HttpServletRequest request) {
            delegate.validateVersion(version, request);
        }

        @Override
        public @Nullable Comparable<?> getDefaultVersion() {
            return delegate.getDefaultVersion();
        }

        @Override
        public void handleDeprecations(
                Comparable<?> version, Object handler, HttpServletRequest request, HttpServletResponse response) {
            delegate.handleDeprecations(version, handler, request, response);
        }
    }
}
