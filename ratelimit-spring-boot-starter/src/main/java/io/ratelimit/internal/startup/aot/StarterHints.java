package io.ratelimit.internal.startup.aot;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.expression.ExpressionRoot;
import io.ratelimit.internal.platform.boot.BootHints;
import io.ratelimit.internal.platform.json.Json;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aot.hint.BindingReflectionHintsRegistrar;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.ReflectionHints;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.RuntimeHintsRegistrar;
import org.springframework.aot.hint.TypeReference;
import org.springframework.context.annotation.ClassPathScanningCandidateComponentProvider;
import org.springframework.core.type.filter.AssignableTypeFilter;
import org.springframework.util.ClassUtils;

/** Registers the resource, reflection and proxy hints that the starter needs in every application. */
final class StarterHints implements RuntimeHintsRegistrar {

    /** The cache and node classes that Caffeine loads by name for caches with a maximum size or with weak keys. */
    private static final List<String> CAFFEINE_CLASSES = List.of("SSMS", "PSMS", "PS", "WS", "FS");

    /** The classes whose private fields the starter reads or writes by reflection. */
    private static final List<String> FIELD_ACCESS_CLASSES = List.of(
            "org.apache.catalina.connector.RequestFacade",
            "org.springframework.security.web.authentication.AbstractAuthenticationProcessingFilter",
            "org.springframework.security.web.server.authentication.AuthenticationWebFilter",
            "org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory",
            "org.springframework.web.client.DefaultRestClientBuilder",
            "org.springframework.http.client.support.HttpAccessor",
            "org.springframework.kafka.config.AbstractKafkaListenerEndpoint",
            "org.springframework.kafka.config.MethodKafkaListenerEndpoint",
            "org.springframework.kafka.listener.AbstractMessageListenerContainer",
            "org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer",
            "org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerAdapter",
            "org.springframework.web.reactive.result.method.annotation.ControllerMethodResolver");

    private static final List<String> PROXIED_INTERFACES = List.of(
            "org.springframework.web.client.RestClient",
            "org.springframework.web.client.RestClient$Builder",
            "org.springframework.amqp.rabbit.listener.RabbitListenerContainerFactory");

    /** The possible types of {@code request} and {@code authentication} in an expression. */
    private static final List<String> EXPRESSION_TYPES = List.of(
            "jakarta.servlet.http.HttpServletRequest",
            "org.springframework.http.server.reactive.ServerHttpRequest",
            "org.springframework.security.core.Authentication");

    /** The classes that the starter looks up by name to detect optional dependencies. */
    private static final List<String> DETECTED_CLASSES = List.of(
            "jakarta.servlet.ServletRequest",
            "org.eclipse.jetty.server.Request",
            "org.springframework.security.config.core.GrantedAuthorityDefaults",
            "org.springframework.http.HttpEntity",
            "reactor.core.Exceptions",
            "reactor.netty.http.server.HttpServerRequest",
            "io.lettuce.core.RedisClient",
            "kotlinx.coroutines.reactor.MonoKt",
            "org.springframework.boot.jdbc.DataSourceUnwrapper",
            "org.springframework.jdbc.core.JdbcTemplate",
            "com.zaxxer.hikari.HikariDataSource",
            "redis.clients.jedis.Jedis",
            "org.springframework.data.redis.connection.RedisConnectionFactory",
            "org.springframework.security.web.server.SecurityWebFilterChain",
            "org.springframework.web.servlet.DispatcherServlet",
            "reactor.core.publisher.Flux");

    @Override
    public void registerHints(RuntimeHints hints, @Nullable ClassLoader classLoader) {
        hints.resources()
                .registerPattern("io/ratelimit/internal/store/redis/*.lua")
                .registerPattern("io/ratelimit/internal/admin/console/*")
                .registerPattern("io/ratelimit/internal/policy/repository/*.lua")
                .registerPattern("io/ratelimit/repository/*.sql");
        ReflectionHints reflection = hints.reflection();
        reflection.registerType(ExpressionRoot.class, MemberCategory.INVOKE_PUBLIC_METHODS);
        ClassPathScanningCandidateComponentProvider jsonTypeScanner =
                new ClassPathScanningCandidateComponentProvider(false);
        jsonTypeScanner.addIncludeFilter(new AssignableTypeFilter(Json.Value.class));
        jsonTypeScanner
                .findCandidateComponents("io.ratelimit.internal")
                .forEach(beanDefinition -> new BindingReflectionHintsRegistrar()
                        .registerReflectionHints(
                                reflection,
                                ClassUtils.resolveClassName(
                                        requireNonNull(beanDefinition.getBeanClassName()), classLoader)));
        CAFFEINE_CLASSES.forEach(className -> reflection.registerType(
                TypeReference.of("com.github.benmanes.caffeine.cache." + className),
                MemberCategory.INVOKE_DECLARED_CONSTRUCTORS,
                BootHints.DECLARED_FIELDS_CATEGORY));
        FIELD_ACCESS_CLASSES.forEach(className ->
                reflection.registerTypeIfPresent(classLoader, className, BootHints.DECLARED_FIELDS_CATEGORY));
        EXPRESSION_TYPES.forEach(className ->
                reflection.registerTypeIfPresent(classLoader, className, MemberCategory.INVOKE_PUBLIC_METHODS));
        DETECTED_CLASSES.forEach(className -> reflection.registerTypeIfPresent(classLoader, className));
        PROXIED_INTERFACES.stream()
                .filter(className -> ClassUtils.isPresent(className, classLoader))
                .forEach(className -> hints.proxies()
                        .registerJdkProxy(AopProxyUtils.completeJdkProxyInterfaces(
                                ClassUtils.resolveClassName(className, classLoader))));
        if (ClassUtils.isPresent("feign.Capability", classLoader)) {
            reflection.registerType(
                    TypeReference.of("io.ratelimit.internal.adapter.outbound.client.FeignCapability"),
                    MemberCategory.INVOKE_PUBLIC_METHODS);
        }
        BootHints.registerHints(hints, classLoader);
    }
}
