package io.ratelimit.internal.adapter.login;

import java.sql.SQLException;
import java.util.NoSuchElementException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.annotation.Order;
import org.springframework.http.ResponseEntity;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.ProviderManager;
import org.springframework.security.authentication.UserDetailsRepositoryReactiveAuthenticationManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.authentication.dao.DaoAuthenticationProvider;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.authentication.configuration.AuthenticationConfiguration;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.AuthenticationException;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.core.userdetails.UsernameNotFoundException;
import org.springframework.security.crypto.password.PasswordEncoder;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.util.matcher.PathPatternParserServerWebExchangeMatcher;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

/**
 * Test applications with form login, HTTP Basic and a custom login controller. A username that starts with "nobody" is
 * unknown. Every other user has the password "secret".
 */
final class LoginApps {
    /** The number of password comparisons so far. */
    static final AtomicInteger PASSWORD_CHECK_COUNT = new AtomicInteger();

    /** A future that blocks every password comparison until the future completes. */
    static volatile CompletableFuture<?> passwordCheckGate = CompletableFuture.completedFuture(null);

    private LoginApps() {}

    static UserDetails loadUser(String username) {
        if (username.startsWith("nobody")) {
            throw username.endsWith("!") ? new NoSuchElementException() : new UsernameNotFoundException(username);
        }
        if (username.equals("unreachable")) {
            throw new IllegalStateException(new SQLException("The database is down"));
        }
        return User.withUsername(username).password("secret").roles("USER").build();
    }

    static Authentication createToken(String username, String password) {
        return UsernamePasswordAuthenticationToken.unauthenticated(username, password);
    }

    @RestController
    static class CommonConfiguration {
        @Bean
        static PasswordEncoder encoder() {
            return new PasswordEncoder() {
                @Override
                public String encode(CharSequence password) {
                    return password.toString();
                }

                @Override
                public boolean matches(CharSequence rawPassword, String encodedPassword) {
                    PASSWORD_CHECK_COUNT.incrementAndGet();
                    passwordCheckGate.join();
                    return encodedPassword.contentEquals(rawPassword);
                }
            };
        }

        @GetMapping("/home")
        String getHome() {
            return "home";
        }
    }

    @RestController
    static class ServletLoginConfiguration {
        @Autowired
        @Lazy
        AuthenticationManager manager;

        @Bean
        static UserDetailsService users() {
            return LoginApps::loadUser;
        }

        @Bean
        static AuthenticationManager manager(AuthenticationConfiguration configuration) {
            return configuration.getAuthenticationManager();
        }

        @Bean
        static SecurityFilterChain chain(HttpSecurity http) {
            return http.authorizeHttpRequests(requests -> requests.requestMatchers("/token", "/error")
                            .permitAll()
                            .anyRequest()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .formLogin(form -> form.defaultSuccessUrl("/home", true))
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        @Order(0)
        static SecurityFilterChain chainWithNonBeanManager(HttpSecurity http, PasswordEncoder encoder) {
            DaoAuthenticationProvider provider = new DaoAuthenticationProvider(LoginApps::loadUser);
            provider.setPasswordEncoder(encoder);
            return http.securityMatcher("/other")
                    .authenticationManager(new ProviderManager(provider))
                    .httpBasic(Customizer.withDefaults())
                    .build();
        }

        @PostMapping("/token")
        ResponseEntity<Void> signIn(@RequestParam String username, @RequestParam String password) {
            try {
                manager.authenticate(createToken(username, password));
                return ResponseEntity.ok().build();
            } catch (AuthenticationException e) {
                return ResponseEntity.status(401).build();
            }
        }
    }

    @RestController
    static class ReactiveLoginConfiguration {
        @Autowired
        @Lazy
        UserDetailsRepositoryReactiveAuthenticationManager manager;

        @Bean
        static UserDetailsRepositoryReactiveAuthenticationManager manager(PasswordEncoder encoder) {
            UserDetailsRepositoryReactiveAuthenticationManager manager =
                    new UserDetailsRepositoryReactiveAuthenticationManager(
                            username -> Mono.fromCallable(() -> loadUser(username))
                                    .onErrorComplete(UsernameNotFoundException.class));
            manager.setPasswordEncoder(encoder);
            return manager;
        }

        @Bean
        static SecurityWebFilterChain chain(ServerHttpSecurity http) {
            return http.authorizeExchange(requests -> requests.pathMatchers("/token")
                            .permitAll()
                            .anyExchange()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .formLogin(Customizer.withDefaults())
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        @Order(0)
        static SecurityWebFilterChain chainWithNonBeanManager(ServerHttpSecurity http, PasswordEncoder encoder) {
            return http.securityMatcher(new PathPatternParserServerWebExchangeMatcher("/other"))
                    .httpBasic(basic -> basic.authenticationManager(manager(encoder)))
                    .build();
        }

        @PostMapping("/token")
        Mono<ResponseEntity<Void>> signIn(@RequestParam String username, @RequestParam String password) {
            return manager.authenticate(createToken(username, password))
                    .map(authentication -> ResponseEntity.ok().<Void>build())
                    .onErrorReturn(
                            AuthenticationException.class,
                            ResponseEntity.status(401).build());
        }
    }
}
