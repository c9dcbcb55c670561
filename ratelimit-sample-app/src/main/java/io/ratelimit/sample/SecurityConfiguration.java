package io.ratelimit.sample;

import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.http.HttpMethod;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.ProviderManager;
import org.springframework.security.authentication.dao.DaoAuthenticationProvider;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.oauth2.jwt.JwtDecoder;
import org.springframework.security.oauth2.server.resource.web.access.BearerTokenAccessDeniedHandler;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.util.matcher.AnyRequestMatcher;

/**
 * Authenticates callers by bearer token or by browser session. The limiter performs no authentication, and uses the
 * principal that Spring Security provides.
 */
@Configuration(proxyBeanMethods = false)
final class SecurityConfiguration {

    /**
     * Restricts actuator writes to admins. The management API checks roles itself, but the actuator does not. Actuator
     * reads need no authentication here, because the sample listens only on loopback. Only browsers have a session, so
     * only browser requests need a CSRF token.
     */
    @Bean
    SecurityFilterChain security(HttpSecurity http) {
        return http.authorizeHttpRequests(requests -> requests.requestMatchers(HttpMethod.GET, "/actuator/**")
                        .permitAll()
                        .requestMatchers("/actuator/**")
                        .hasRole("ADMIN")
                        .anyRequest()
                        .permitAll())
                .oauth2ResourceServer(server -> server.jwt(Customizer.withDefaults()))
                .formLogin(form -> form.loginProcessingUrl("/signin").defaultSuccessUrl("/actuator/ratelimits-console"))
                // A sign-in form whose session has expired fails the CSRF check, and is shown again.
                .exceptionHandling(handling -> handling.defaultAccessDeniedHandlerFor(
                                (request, response, _) -> response.sendRedirect(request.getContextPath() + "/login"),
                                request -> request.getServletPath().equals("/signin"))
                        .defaultAccessDeniedHandlerFor(
                                new BearerTokenAccessDeniedHandler(), AnyRequestMatcher.INSTANCE))
                .csrf(csrf -> csrf.ignoringRequestMatchers(request -> request.getRequestedSessionId() == null
                        && !request.getServletPath().equals("/signin")))
                .build();
    }

    @Bean
    AuthenticationManager passwords(DemoUsers users) {
        return new ProviderManager(new DaoAuthenticationProvider(users));
    }

    @Bean
    JwtDecoder jwtDecoder(DemoTokens tokens) {
        return tokens.createDecoder();
    }
}
