package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.servlet.ServletStack;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.function.server.RouterFunction;
import org.springframework.web.reactive.function.server.RouterFunctions;
import org.springframework.web.reactive.function.server.ServerResponse;
import reactor.core.publisher.Hooks;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Tests caller identification when a limit is applied outside the handler of the caller's request. */
@ExtendWith(OutputCaptureExtension.class)
class CallersTest {
    private static final String TRUSTED_PROXIES_PROPERTY = "ratelimit.trusted-proxies=127.0.0.1";

    private static List<Integer> getStatusesForClients(TestHttpClient http, String path, int... clientNumbers) {
        return IntStream.of(clientNumbers)
                .mapToObj(clientNumber -> http.get(path, "X-Forwarded-For", "203.0.113." + clientNumber)
                        .status())
                .toList();
    }

    @ParameterizedTest
    @ValueSource(classes = {Server.Tomcat.class, Server.Netty.class})
    void parentContextBeanResolvesCallerOfChildContextRequest(Class<?> serverConfiguration) {
        String[] arguments = {
            "--server.port=0", "--server.address=127.0.0.1", "--ratelimit.store=memory", "--" + TRUSTED_PROXIES_PROPERTY
        };
        try (ConfigurableApplicationContext parent = new SpringApplicationBuilder(
                                RateLimitAutoConfiguration.class, Service.class)
                        .web(WebApplicationType.NONE)
                        .run(arguments);
                ConfigurableApplicationContext child = new SpringApplicationBuilder(
                                TestApp.BaseConfiguration.class, ApiController.class, serverConfiguration)
                        .parent(parent)
                        .web(
                                serverConfiguration == Server.Netty.class
                                        ? WebApplicationType.REACTIVE
                                        : WebApplicationType.SERVLET)
                        .properties(UnusedAutoConfigurations.toProperty(false, List.of(), List.of()))
                        .run(arguments)) {
            TestHttpClient http = new TestHttpClient(
                    ((WebServerApplicationContext) child).getWebServer().getPort());

            assertThat(getStatusesForClients(http, "/plain", 1, 2, 1)).containsExactly(200, 200, 429);
        }
    }

    @Test
    void serviceResolvesCallerOfFunctionalEndpoint() {
        try (TestApp app =
                Server.NETTY.start(List.of(Service.class, RouterConfiguration.class), TRUSTED_PROXIES_PROPERTY)) {
            assertThat(getStatusesForClients(app.getHttpClient(), "/function", 1, 2, 1))
                    .containsExactly(200, 200, 429);
        }
    }

    @Test
    void logsOnceWhenKeyHasNoCaller(CapturedOutput output) {
        try (TestApp app = Server.NETTY.start(List.of(Service.class, ApiController.class), TRUSTED_PROXIES_PROPERTY)) {
            assertThat(getStatusesForClients(app.getHttpClient(), "/later", 1, 2, 3))
                    .containsExactly(200, 429, 429);
            assertThat(output.getOut()).containsOnlyOnce("found no caller").contains("Service.call()");
        }
    }

    @Test
    void contextPropagationResolvesCallerOnAnotherThread() {
        try (TestApp app = Server.NETTY.start(
                List.of(Service.class, ApiController.class),
                TRUSTED_PROXIES_PROPERTY,
                "spring.reactor.context-propagation=auto")) {
            assertThat(getStatusesForClients(app.getHttpClient(), "/later", 1, 2, 1))
                    .containsExactly(200, 200, 429);
        } finally {
            Hooks.disableAutomaticContextPropagation();
        }
    }

    @Test
    void managementApiAuthorizesAdminWithoutSpringSecurity() {
        try (TestApp app =
                Server.TOMCAT.start(List.of(ServletStack.NativeApiController.class), "ratelimit.api.enabled=true")) {
            assertThat(Stream.of("alice", "admin")
                            .map(user -> app.getHttpClient()
                                    .sendRequest(
                                            "PUT",
                                            "/api/v1/rate-limits/global",
                                            "{\"limit\": 5, \"windowSeconds\": 5}",
                                            "X-User",
                                            user)
                                    .status()))
                    .containsExactly(403, 200);
        }
    }

    static class Service {
        @RateLimited(key = "ip", limit = 1, window = "1h")
        public String call() {
            return "ok";
        }
    }

    @RestController
    static class ApiController {
        private final Service service;

        ApiController(Service service) {
            this.service = service;
        }

        @GetMapping("/plain")
        public String callSynchronously() {
            return service.call();
        }

        @GetMapping("/later")
        public Mono<String> callOnOtherThread() {
            return Mono.fromCallable(service::call).subscribeOn(Schedulers.boundedElastic());
        }
    }

    static class RouterConfiguration {
        @Bean
        RouterFunction<ServerResponse> routes(Service service) {
            return RouterFunctions.route()
                    .GET("/function", request -> ServerResponse.ok().bodyValue(service.call()))
                    .build();
        }
    }
}
