package io.ratelimit.internal.admin.actuator;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.adapter.http.WebStack;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.context.annotation.Bean;
import org.springframework.core.annotation.Order;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.http.SessionCreationPolicy;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.context.NoOpServerSecurityContextRepository;
import org.springframework.security.web.server.util.matcher.ServerWebExchangeMatchers;
import reactor.core.publisher.Mono;

/** Tests that an operator can access the management endpoints with the documented Spring Security configuration. */
class OperatorAccessTest {
    private static final String[] ADMIN_AUTH_HEADER = {
        "Authorization", TestHttpClient.buildBasicAuthorization("admin", "secret")
    };
    private static final String[] WRONG_PASSWORD_HEADER = {
        "Authorization", TestHttpClient.buildBasicAuthorization("admin", "guess")
    };

    private static TestApp startApp(Server server) {
        return server.startSecuredApp(
                List.of(
                        WebCases.WildcardController.class,
                        server == Server.NETTY ? WebFluxSecurityConfiguration.class : MvcSecurityConfiguration.class),
                "ratelimit.api.enabled=true",
                """
                management.endpoints.web.exposure.include=ratelimits,ratelimits-console,info
                management.endpoint.ratelimits.access=unrestricted
                ratelimit.limits.all.paths=/**
                ratelimit.limits.all.key=ip
                ratelimit.limits.all.limit=2
                ratelimit.limits.all.window=1h
                """);
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void adminBypassesExhaustedAddressLimitButFailedLoginsStayLimited(Server server) {
        try (TestApp app = startApp(server)) {
            TestHttpClient http = app.getHttpClient();
            assertThat(http.collectStatuses(3, "/orders", ADMIN_AUTH_HEADER)).containsExactly(200, 200, 429);

            assertThat(http.collectStatuses(3, "/actuator/info")).containsExactly(401, 401, 429);

            assertThat(http.collectStatuses(3, "/actuator/ratelimits-console/session", ADMIN_AUTH_HEADER))
                    .containsOnly(200);

            assertThat(http.collectStatuses(3, "/actuator/ratelimits/all?key=127.0.0.1", ADMIN_AUTH_HEADER))
                    .containsOnly(200);
            assertThat(http.sendRequest(
                                    "DELETE", "/actuator/ratelimits/all/bucket?key=127.0.0.1", null, ADMIN_AUTH_HEADER)
                            .status())
                    .isEqualTo(200);
            assertThat(http.sendRequest("POST", "/actuator/ratelimits/all", "{\"limit\": 9}", ADMIN_AUTH_HEADER)
                            .status())
                    .isEqualTo(200);
            assertThat(http.collectStatuses(3, "/orders", ADMIN_AUTH_HEADER)).containsOnly(200);

            assertThat(http.collectStatuses(3, "/actuator/ratelimits", WRONG_PASSWORD_HEADER))
                    .containsExactly(401, 401, 429);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void managementApiWritesSkipCsrfButApplicationWritesRequireIt(Server server) {
        try (TestApp app = startApp(server)) {
            assertThat(app.getHttpClient()
                            .sendRequest(
                                    "PUT",
                                    "/api/v1/rate-limits/global",
                                    "{\"limit\": 9, \"windowSeconds\": 9}",
                                    ADMIN_AUTH_HEADER)
                            .status())
                    .isEqualTo(200);
            assertThat(app.getHttpClient()
                            .sendRequest(
                                    "POST",
                                    "/api/v1/rate-limits/check",
                                    "{\"resource\": \"global\"}",
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("bob", "secret"))
                            .status())
                    .isEqualTo(200);
            assertThat(app.getHttpClient()
                            .sendRequest("POST", "/orders", "{}", ADMIN_AUTH_HEADER)
                            .status())
                    .isIn(401, 403);
            assertThat(app.getHttpClient()
                            .get(
                                    "/actuator/ratelimits-console",
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("bob", "secret"))
                            .status())
                    .isEqualTo(403);
        }
    }

    @Test
    void documentedSecurityExamplesMatchTestConfiguration() throws IOException {
        String testSource =
                Files.readString(Path.of("src/test/java", getClass().getName().replace('.', '/') + ".java"));

        assertThat(Pattern.compile("(?s)```java\n(.*?)```")
                        .matcher(Files.readString(Path.of("../docs/operating.md")))
                        .results())
                .hasSize(2)
                .allSatisfy(example -> assertThat(testSource).containsIgnoringWhitespaces(example.group(1)));
    }

    static class MvcSecurityConfiguration {
        @Bean
        @Order(1)
        SecurityFilterChain operators(HttpSecurity http) {
            return http.securityMatcher("/actuator/ratelimits*/**", "/api/v1/rate-limits/**")
                    .authorizeHttpRequests(requests -> requests.requestMatchers("/actuator/**")
                            .hasRole("ADMIN")
                            .anyRequest()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .sessionManagement(sessions -> sessions.sessionCreationPolicy(SessionCreationPolicy.STATELESS))
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        SecurityFilterChain application(HttpSecurity http) {
            return http.authorizeHttpRequests(requests -> requests.anyRequest().authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .build();
        }

        @Bean
        UserDetailsService users() {
            return WebStack::createUser;
        }
    }

    static class WebFluxSecurityConfiguration {
        @Bean
        @Order(1)
        SecurityWebFilterChain operators(ServerHttpSecurity http) {
            return http.securityMatcher(ServerWebExchangeMatchers.pathMatchers(
                            "/actuator/ratelimits*/**", "/api/v1/rate-limits/**"))
                    .authorizeExchange(requests -> requests.pathMatchers("/actuator/**")
                            .hasRole("ADMIN")
                            .anyExchange()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .securityContextRepository(NoOpServerSecurityContextRepository.getInstance())
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        SecurityWebFilterChain application(ServerHttpSecurity http) {
            return http.authorizeExchange(requests -> requests.anyExchange().authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .build();
        }

        @Bean
        ReactiveUserDetailsService users() {
            return name -> Mono.just(WebStack.createUser(name));
        }
    }
}
