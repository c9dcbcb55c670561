package io.ratelimit.internal.adapter.http.reactive;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.WebStack;
import io.ratelimit.internal.adapter.http.WebSuite;
import java.util.List;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.core.annotation.Order;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.cors.reactive.UrlBasedCorsConfigurationSource;
import org.springframework.web.reactive.config.CorsRegistry;
import org.springframework.web.reactive.config.WebFluxConfigurer;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Mono;

class WebFluxTest extends WebSuite {
    static final WebStack STACK = new WebStack(
            "spring.webflux",
            List.of("spring.main.web-application-type=reactive"),
            ServerConfiguration.class,
            CorsConfigurer.class,
            WebSecurityConfiguration.class,
            NativeApiController.class);

    @Override
    protected WebStack getStack() {
        return STACK;
    }

    static class ServerConfiguration {
        @Bean
        NettyReactiveWebServerFactory netty() {
            return new NettyReactiveWebServerFactory();
        }
    }

    static class CorsConfigurer implements WebFluxConfigurer {
        @Override
        public void addCorsMappings(CorsRegistry registry) {
            registry.addMapping("/cors/**").allowedOrigins(WebStack.ORIGIN).exposedHeaders("X-App");
        }
    }

    static class WebSecurityConfiguration {
        @Bean
        SecurityWebFilterChain chain(ServerHttpSecurity http) {

            UrlBasedCorsConfigurationSource source = new UrlBasedCorsConfigurationSource();
            source.registerCorsConfiguration("/cors/**", WebStack.createCorsRules());
            return http.authorizeExchange(requests -> requests.pathMatchers("/open/**", "/cors/**")
                            .permitAll()
                            .anyExchange()
                            .authenticated())
                    .httpBasic(Customizer.withDefaults())
                    .formLogin(form -> form.loginPage("/signin"))
                    .cors(cors -> cors.configurationSource(source))
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @Bean
        ReactiveUserDetailsService users() {
            return name -> Mono.just(WebStack.createUser(name));
        }
    }

    @RestController
    static class NativeApiController {
        @Bean
        WebFilter signIn() {
            return (exchange, chain) -> chain.filter(exchange.mutate()
                    .principal(
                            Mono.justOrEmpty(exchange.getRequest().getHeaders().getFirst("X-User"))
                                    .map(name -> () -> name))
                    .build());
        }

        @Bean
        @Order(-200)
        WebFilter caching() {
            return (exchange, chain) -> {
                if (exchange.getRequest().getPath().value().startsWith("/cached/")) {
                    WebStack.CACHE_HEADERS.forEach(exchange.getResponse().getHeaders()::set);
                }
                return chain.filter(exchange);
            };
        }

        @PostMapping("/hook/raw")
        public Mono<String> echoBody(ServerWebExchange exchange) {
            return DataBufferUtils.join(exchange.getRequest().getBody()).map(buffer -> {
                String text = buffer.toString(UTF_8);
                DataBufferUtils.release(buffer);
                return text;
            });
        }

        @PostMapping("/raw")
        @RateLimited(key = "param('tenant')", limit = 1, window = "1m")
        public Mono<String> echoBodyWithLimit(ServerWebExchange exchange) {
            return echoBody(exchange);
        }
    }
}
