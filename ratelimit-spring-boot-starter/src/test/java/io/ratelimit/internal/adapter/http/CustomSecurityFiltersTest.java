package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import jakarta.servlet.http.HttpServletRequest;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.web.server.SecurityWebFiltersOrder;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.authentication.AuthenticationWebFilter;
import org.springframework.security.web.server.util.matcher.ServerWebExchangeMatchers;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Mono;

/** Tests limits and the management API in applications that have custom authentication filters. */
class CustomSecurityFiltersTest {
    private static final String LIMIT_PROPERTIES = """
            ratelimit.limits.tenant.paths=/api/orders
            ratelimit.limits.tenant.key=header('X-Tenant')
            ratelimit.limits.tenant.limit=1
            ratelimit.limits.tenant.window=1h
            ratelimit.limits.login.paths=/acme/login
            ratelimit.limits.login.key=param('username')
            ratelimit.limits.login.limit=1
            ratelimit.limits.login.window=1h
            """;

    @Test
    void tokenFilterIsNotTreatedAsLoginAndLateAuthenticationKeepsRequestContext() {
        try (TestApp app = Server.NETTY.startSecuredApp(List.of(TokenSecurityController.class), LIMIT_PROPERTIES)) {
            assertThat(app.getHttpClient().collectStatuses(2, "/api/orders", "X-Tenant", "a"))
                    .containsExactly(401, 401);
            assertThat(app.getBean(RateLimiter.class).peek("tenant", "a").remaining())
                    .isOne();

            assertThat(app.getHttpClient().get("/late", "X-Key", "k").getHeader("X-RateLimit-Remaining"))
                    .isEqualTo("0");
            assertThat(app.getBean(RateLimiter.class)
                            .peek("late", List.of("late", "k"))
                            .remaining())
                    .isZero();
        }
    }

    @Test
    void limitsLoginUrlWithPathVariableAndPreservesFormFields() {
        try (TestApp app = Server.TOMCAT.startSecuredApp(List.of(TenantLoginConfiguration.class), LIMIT_PROPERTIES)) {
            assertThat(Stream.generate(() -> app.getHttpClient()
                                    .sendRequest(
                                            "POST",
                                            "/acme/login",
                                            "username=a&password=secret&otp=7",
                                            "Content-Type",
                                            "application/x-www-form-urlencoded"))
                            .limit(2))
                    .extracting(reply ->
                            reply.status() + reply.getHeader("Location").replaceAll(".*/", " "))
                    .containsExactly("302 ", "429");
        }
    }

    @RestController
    static class TokenSecurityController {
        @Bean
        SecurityWebFilterChain chain(ServerHttpSecurity http) {
            AuthenticationWebFilter tokenFilter =
                    new AuthenticationWebFilter((ReactiveAuthenticationManager) Mono::just);
            tokenFilter.setRequiresAuthenticationMatcher(ServerWebExchangeMatchers.pathMatchers("/api/**"));
            return http.addFilterAt(tokenFilter, SecurityWebFiltersOrder.AUTHENTICATION)
                    .authorizeExchange(requests -> requests.pathMatchers("/api/**")
                            .authenticated()
                            .anyExchange()
                            .permitAll())
                    .build();
        }

        @Bean
        WebFilter lateAuthenticationFilter() {
            return (exchange, chain) -> chain.filter(exchange)
                    .contextWrite(ReactiveSecurityContextHolder.withAuthentication(
                            new TestingAuthenticationToken("late", "", "USER")));
        }

        @GetMapping("/late")
        @RateLimited(name = "late", key = "{user, header('X-Key')}", limit = 1, window = "1h")
        public Mono<String> getAfterLateAuthentication() {
            return Mono.just("ok");
        }
    }

    static class TenantLoginConfiguration {
        @Bean
        SecurityFilterChain chain(HttpSecurity http) {
            return http.formLogin(form -> form.loginProcessingUrl("/{tenant:[a-z]+}/login"))
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        UserDetailsService users(HttpServletRequest request) {
            return name -> "7".equals(request.getParameter("otp")) ? WebStack.createUser(name) : null;
        }
    }
}
