package io.ratelimit.internal.platform.boot;

import java.util.List;
import java.util.Optional;
import org.springframework.util.ClassUtils;

/** Types that Spring Boot 4 moved, added or removed. If a type has two class names, the first is for Spring Boot 4. */
public enum BootTypes {
    ERROR_VIEW_RESOLVER(
            "org.springframework.boot.webmvc.autoconfigure.error.ErrorViewResolver",
            "org.springframework.boot.autoconfigure.web.servlet.error.ErrorViewResolver"),
    JETTY_FACTORY(
            "org.springframework.boot.jetty.ConfigurableJettyWebServerFactory",
            "org.springframework.boot.web.embedded.jetty.ConfigurableJettyWebServerFactory"),
    JETTY_SERVLET_REQUEST(
            "org.eclipse.jetty.ee11.servlet.ServletApiRequest", "org.eclipse.jetty.ee10.servlet.ServletApiRequest"),
    REST_CLIENT_CUSTOMIZER(
            "org.springframework.boot.restclient.RestClientCustomizer",
            "org.springframework.boot.web.client.RestClientCustomizer"),
    REST_TEMPLATE_CUSTOMIZER(
            "org.springframework.boot.restclient.RestTemplateCustomizer",
            "org.springframework.boot.web.client.RestTemplateCustomizer"),
    WEB_CLIENT_CUSTOMIZER(
            "org.springframework.boot.webclient.WebClientCustomizer",
            "org.springframework.boot.web.reactive.function.client.WebClientCustomizer"),
    UNDERTOW_FACTORY("org.springframework.boot.web.embedded.undertow.ConfigurableUndertowWebServerFactory"),
    RETRY_EXCEPTION("org.springframework.core.retry.RetryException");

    // These class names are used in annotations, which require compile-time constants.
    public static final String API_VERSION_STRATEGY = "org.springframework.web.accept.ApiVersionStrategy";
    public static final String GRAPHQL_4 = "org.springframework.boot.graphql.autoconfigure.GraphQlAutoConfiguration";
    public static final String GRAPHQL_3 = "org.springframework.boot.autoconfigure.graphql.GraphQlAutoConfiguration";
    public static final String REDIS_4 = "org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration";
    public static final String REDIS_3 = "org.springframework.boot.autoconfigure.data.redis.RedisAutoConfiguration";

    @SuppressWarnings("ImmutableEnumChecker")
    private final List<String> classNames;

    BootTypes(String... classNames) {
        this.classNames = List.of(classNames);
    }

    List<String> getClassNames() {
        return classNames;
    }

    /**
     * Returns the first of this type's classes that is on the class path, or an empty optional if none is present. The
     * lookup is too slow to run for each request.
     */
    public Optional<Class<?>> findClass() {
        ClassLoader classLoader = BootTypes.class.getClassLoader();
        return classNames.stream()
                .filter(className -> ClassUtils.isPresent(className, classLoader))
                .findFirst()
                .map(className -> ClassUtils.resolveClassName(className, classLoader));
    }
}
