package io.ratelimit.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.CheckDeferrer;
import io.ratelimit.internal.adapter.http.GrpcMethods;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.response.ErrorFormat;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.adapter.http.route.RoutingContext;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.platform.boot.BootJetty;
import io.ratelimit.internal.platform.boot.BootTypes;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.startup.LimitInitializer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.annotation.Order;
import org.springframework.core.env.Environment;
import org.springframework.util.StringUtils;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.util.unit.DataSize;

/** Registers the beans that the servlet and WebFlux stacks share. */
@Configuration(proxyBeanMethods = false)
final class WebConfiguration {

    /**
     * The settings that differ between the servlet and WebFlux stacks.
     *
     * @param propertyPrefix the prefix of the stack's Spring Boot properties: {@code spring.mvc} or
     *     {@code spring.webflux}
     */
    record WebStackSettings(String propertyPrefix, RoutingContext routing) {}

    /** Joins the values of {@code propertyNames} into one path with no trailing slash. */
    static String buildBasePath(Environment environment, String... propertyNames) {
        String joinedPath = Stream.of(propertyNames)
                .map(propertyName -> "/" + environment.getProperty(propertyName, ""))
                .collect(Collectors.joining());
        return StringUtils.trimTrailingCharacter(joinedPath.replaceAll("/+", "/"), '/');
    }

    @Bean("io.ratelimit.web")
    WebSupport web(
            RateLimitProperties properties,
            WebStackSettings stack,
            LimitRegistry limits,
            RateLimitEngine engine,
            IdentityResolver identityResolver,
            ExpressionParser expressionParser,
            ApplicationContext context,
            ObjectProvider<ReservedPaths> reservedPaths) {
        rejectUndertow(context);
        Environment environment = context.getEnvironment();
        boolean problemDetailsEnabled = Binder.get(environment)
                .bind(stack.propertyPrefix() + ".problemdetails.enabled", Boolean.class)
                .orElseGet(() -> false);
        PathLimits pathLimits = new PathLimits(limits, expressionParser, stack.routing());
        return new WebSupport(
                engine,
                pathLimits,
                new CheckDeferrer(engine, pathLimits),
                limits.getAccessLists(),
                context.getBean(ClientAddressResolver.class),
                identityResolver,
                properties.headers(),
                requireNonNullElse(
                        properties.errorFormat(), problemDetailsEnabled ? ErrorFormat.PROBLEM : ErrorFormat.DEFAULT),
                SingletonSupplier.of(
                        () -> ReservedPaths.union(reservedPaths.stream().toList())),
                context.getBeanProvider(GrpcMethods.class).getIfAvailable(() -> _ -> false),
                readContainerSettings(context));
    }

    /**
     * Fails startup on Undertow. Undertow can replace the peer address with an address that the client chose, and
     * {@code Peer} cannot recover the original address.
     */
    private static void rejectUndertow(ApplicationContext context) {
        if (BootTypes.UNDERTOW_FACTORY
                .findClass()
                .filter(type -> context.getBeanNamesForType(type, true, false).length > 0)
                .isPresent()) {
            throw new InvalidLimitException(
                    "The web server",
                    "is Undertow, on which a client could choose its own address",
                    "Use Tomcat, Jetty or Netty");
        }
    }

    private static WebSupport.ContainerLimits readContainerSettings(ApplicationContext context) {
        Binder binder = Binder.get(context.getEnvironment());
        String serverPrefix = BootJetty.isJettyServer(context) ? "server.jetty." : "server.tomcat.";
        long maxFormBytes = binder.bind(serverPrefix + "max-http-form-post-size", DataSize.class)
                .orElseGet(() -> DataSize.ofMegabytes(2))
                .toBytes();
        // A negative maxFormBytes means that the form size is unlimited.
        return new WebSupport.ContainerLimits(
                binder.bind(serverPrefix + "threads.max", Integer.class).orElseGet(() -> 200),
                (int) (maxFormBytes < 0 ? 1 << 30 : Math.min(maxFormBytes, 1 << 30)));
    }

    @Bean("io.ratelimit.paths")
    @Order(0)
    LimitInitializer.StartupStep paths(WebSupport webSupport) {
        return webSupport.pathLimits()::loadRoutes;
    }
}
