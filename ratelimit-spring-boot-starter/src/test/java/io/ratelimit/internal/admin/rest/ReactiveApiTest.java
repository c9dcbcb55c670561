package io.ratelimit.internal.admin.rest;

import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.crypto.password.PasswordEncoder;
import org.springframework.security.web.server.SecurityWebFilterChain;
import reactor.core.publisher.Mono;

/** Runs all tests of {@link ManagementApiTest} on WebFlux. */
@Tag("slow")
class ReactiveApiTest extends ManagementApiTest {
    @Override
    TestApp createApp(List<String> properties) {
        return Server.NETTY.startSecuredApp(
                List.of(ReactiveSecurityConfiguration.class, WebCases.WildcardController.class),
                properties.toArray(String[]::new));
    }

    static class ReactiveSecurityConfiguration {
        @Bean
        SecurityWebFilterChain chain(ServerHttpSecurity http) {
            return http.httpBasic(Customizer.withDefaults())
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        PasswordEncoder encoder() {
            return new SecurityConfiguration().encoder();
        }

        @Bean
        ReactiveUserDetailsService users() {
            return username -> Mono.just(new SecurityConfiguration().users().loadUserByUsername(username));
        }
    }
}
