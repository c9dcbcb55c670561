package io.ratelimit.internal.adapter.http.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.WebStack;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.security.Principal;
import java.util.List;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.cors.UrlBasedCorsConfigurationSource;
import org.springframework.web.servlet.config.annotation.CorsRegistry;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurer;

/** The Spring MVC configuration for the test cases that all web stacks share. */
public final class ServletStack {

    private ServletStack() {}

    /** Creates the Spring MVC stack. {@code serverConfiguration} must declare the servlet container's factory bean. */
    public static WebStack createWebStack(Class<?> serverConfiguration) {
        return new WebStack(
                "spring.mvc",
                List.of("spring.main.web-application-type=servlet"),
                serverConfiguration,
                CorsConfigurer.class,
                WebSecurityConfiguration.class,
                NativeApiController.class);
    }

    static class CorsConfigurer implements WebMvcConfigurer {
        @Override
        public void addCorsMappings(CorsRegistry registry) {
            registry.addMapping("/cors/**").allowedOrigins(WebStack.ORIGIN).exposedHeaders("X-App");
        }
    }

    static class WebSecurityConfiguration {
        @Bean
        SecurityFilterChain chain(HttpSecurity http) {

            UrlBasedCorsConfigurationSource source = new UrlBasedCorsConfigurationSource();
            source.registerCorsConfiguration("/cors/**", WebStack.createCorsRules());
            return http.authorizeHttpRequests(requests -> requests.requestMatchers("/open/**", "/cors/**")
                            .permitAll()
                            .anyRequest()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .formLogin(form -> form.loginPage("/signin"))
                    .cors(cors -> cors.configurationSource(source))
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        /** Returns a read-only user service, so that Spring Security does not upgrade passwords to a slow hash. */
        @Bean
        UserDetailsService users() {
            return name -> WebStack.createUser(name);
        }
    }

    @RestController
    public static class NativeApiController {
        @Bean
        Filter signIn() {
            return (request, response, chain) -> chain.doFilter(
                    new HttpServletRequestWrapper((HttpServletRequest) request) {
                        @Override
                        public Principal getUserPrincipal() {
                            String name = getHeader("X-User");
                            return name == null ? null : () -> name;
                        }

                        @Override
                        public boolean isUserInRole(String role) {
                            return role.equalsIgnoreCase(getHeader("X-User"));
                        }
                    },
                    response);
        }

        @Bean
        FilterRegistrationBean<Filter> caching() {
            FilterRegistrationBean<Filter> registration = new FilterRegistrationBean<>((request, response, chain) -> {
                WebStack.CACHE_HEADERS.forEach(((HttpServletResponse) response)::setHeader);
                chain.doFilter(request, response);
            });
            registration.addUrlPatterns("/cached/*");
            registration.setOrder(-200);
            return registration;
        }

        @PostMapping("/hook/raw")
        public String echoBody(HttpServletRequest request) throws IOException {
            return new String(request.getInputStream().readAllBytes(), UTF_8);
        }

        @PostMapping("/raw")
        @RateLimited(key = "param('tenant')", limit = 1, window = "1m")
        public String echoBodyWithLimit(HttpServletRequest request) throws IOException {
            return echoBody(request);
        }
    }
}
