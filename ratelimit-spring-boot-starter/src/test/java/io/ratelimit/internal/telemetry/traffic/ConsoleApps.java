package io.ratelimit.internal.telemetry.traffic;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.adapter.http.WebStack;
import java.net.URLEncoder;
import java.util.List;
import java.util.UUID;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import reactor.core.publisher.Mono;

/**
 * Test applications that serve the console behind a form login with CSRF protection. {@code /orders} and
 * {@code /search} require no authentication.
 */
public final class ConsoleApps {
    static final String EXPOSURE_PROPERTIES = """
        management.endpoints.web.exposure.include=ratelimits,ratelimits-console
        management.endpoint.ratelimits.access=unrestricted
        """;
    private static final String LIMIT_PROPERTIES = """
        ratelimit.limits.orders.paths=/orders
        ratelimit.limits.orders.key=param('customer')
        ratelimit.limits.orders.limit=3
        ratelimit.limits.orders.window=1h
        ratelimit.limits.orders.algorithm=fixed-window
        ratelimit.limits.orders.show-key=true
        ratelimit.limits.search.paths=/search
        ratelimit.limits.search.key=param('customer')
        ratelimit.limits.search.limit=2
        ratelimit.limits.search.window=1h
        ratelimit.limits.search.algorithm=fixed-window
        ratelimit.limits.search.mode=shadow
        """;

    private ConsoleApps() {}

    public static TestApp startApp(Server server, String... properties) {
        return server.startSecuredApp(
                List.of(
                        WebCases.WildcardController.class,
                        server == Server.NETTY ? WebFluxSecurityConfiguration.class : MvcSecurityConfiguration.class),
                EXPOSURE_PROPERTIES,
                LIMIT_PROPERTIES,
                String.join("\n", properties));
    }

    /** Returns properties with a unique key prefix. Instances that use the same properties share their buckets. */
    public static String buildSharedRedisProperties(RedisServer redis) {
        return """
        ratelimit.store=redis
        ratelimit.redis.timeout=10s
        spring.data.redis.url=redis://127.0.0.1:%d
        ratelimit.redis.key-prefix=%s:
        """.formatted(redis.getPort(), UUID.randomUUID());
    }

    public static String buildConsoleUrl(TestApp app, String route) {
        Environment environment = app.getContext().getEnvironment();
        String portAndContextPath = environment.getProperty("management.server.port") == null
                ? app.getHttpClient().getPort() + getContextPath(app)
                : environment.getProperty("local.management.port");
        return "http://127.0.0.1:" + portAndContextPath + "/actuator/ratelimits-console#/" + route;
    }

    public static List<Integer> sendRequests(TestApp app, int requestCount, String limitName, String customer) {
        return app.getHttpClient().collectStatuses(requestCount, buildRequestPath(app, limitName, customer));
    }

    public static String buildRequestPath(TestApp app, String limitName, String customer) {
        return getContextPath(app) + "/" + limitName + "?customer=" + URLEncoder.encode(customer, UTF_8);
    }

    private static String getContextPath(TestApp app) {
        Environment environment = app.getContext().getEnvironment();
        return environment.getProperty(
                "server.servlet.context-path", environment.getProperty("spring.webflux.base-path", ""));
    }

    static class MvcSecurityConfiguration {
        @Bean
        SecurityFilterChain chain(HttpSecurity http, Environment environment) {
            if (environment.containsProperty("ratelimit.login.enabled")) {
                http.httpBasic(Customizer.withDefaults());
            }
            if (environment.containsProperty("spa")) {
                http.csrf(csrf -> csrf.spa());
            }
            return http.authorizeHttpRequests(requests -> requests.requestMatchers("/orders", "/search")
                            .permitAll()
                            .anyRequest()
                            .hasRole("ADMIN"))
                    .formLogin(Customizer.withDefaults())
                    .build();
        }

        @Bean
        UserDetailsService users() {
            return WebStack::createUser;
        }
    }

    static class WebFluxSecurityConfiguration {
        @Bean
        SecurityWebFilterChain chain(ServerHttpSecurity http) {
            return http.authorizeExchange(requests -> requests.pathMatchers("/orders", "/search")
                            .permitAll()
                            .anyExchange()
                            .hasRole("ADMIN"))
                    .formLogin(Customizer.withDefaults())
                    .build();
        }

        @Bean
        ReactiveUserDetailsService users() {
            return username -> Mono.just(WebStack.createUser(username));
        }
    }
}
