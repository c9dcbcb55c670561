package io.ratelimit.internal.adapter.http.servlet;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.adapter.http.WebStack;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.web.servlet.ServletRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.config.annotation.PathMatchConfigurer;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurer;
import org.springframework.web.servlet.mvc.method.annotation.SseEmitter;
import org.springframework.web.util.pattern.PathPatternParser;

/** Tests servlet-specific behavior: dispatcher types, and routing under a context path and a servlet path. */
public abstract class DispatchCases extends WebCases {

    private static final String BASE_PATH = "/shop/mvc";

    protected DispatchCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties(
                "server.servlet.context-path=/shop",
                "spring.mvc.servlet.path=/mvc",
                "management.endpoints.web.exposure.include=health");
        definePathLimit("dispatched", "/path/**,/error", 4, "key=param('k')");
        definePathLimit("async-failures", "/async/{code}", 2, "count-when=status >= 400");
        definePathLimit("forwarder", "/to-closed", 5);
        definePathLimit("list", "/list", 0);
        definePathLimit("plain", "/plain/**", 1);
        definePathLimit("probed", "/actuator/**", 0);
        definePathLimit("form", "/form", 1, "key=param('name')");
        return List.of(ApiController.class, RoutingConfiguration.class);
    }

    @ParameterizedTest
    @CsvSource({"deferred, 200", "events, 200", "forward, 200", "throws, 500", "send-error, 418", "reset, 200"})
    void pathLimitIsChargedOnceAcrossDispatches(String endpoint, int expectedStatus) {
        assertRemainingDecrements(BASE_PATH + "/path/" + endpoint + "?k=" + endpoint, expectedStatus);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/deferred", "/events", "/again"})
    void handlerLimitIsChargedOnceAcrossDispatches(String path) {
        assertRemainingDecrements(BASE_PATH + path, 200);
    }

    @Test
    void rejectionAfterForwardDoesNotRefundPathLimit() {
        assertThat(http.get(BASE_PATH + "/to-closed").status()).isEqualTo(429);
        assertThat(getRemaining("forwarder", "127.0.0.1")).isEqualTo(4);
    }

    @Test
    void rejectionBodyIsCompleteWhenHandlerHasSetContentLength() {
        assertThat(readJson(http.get(BASE_PATH + "/announced"), "$.error"))
                .containsEntry("code", "RATE_LIMIT_EXCEEDED");
    }

    @Test
    void countWhenWaitsForAsyncStatus() {
        assertThat(getStatuses(BASE_PATH + "/async/404", BASE_PATH + "/async/200"))
                .containsExactly(404, 200);
        await().until(() -> getRemaining("async-failures", "127.0.0.1") == 1);
        assertThat(getStatuses(BASE_PATH + "/async/404", BASE_PATH + "/async/200"))
                .containsExactly(404, 429);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/list", "/LIST", "/l%C4%B0st", "/li%C5%BFt"})
    void pathLimitsIgnoreCaseWhenRouterIgnoresCase(String path) {
        assertThat(http.get(BASE_PATH + path).status()).isIn(429, 404);
        assertThat(http.get(BASE_PATH + "/List").status()).isEqualTo(429);
    }

    @Test
    void exemptsHealthProbesUnderServletPath() {
        assertThat(getStatuses(BASE_PATH + "/actuator/health", BASE_PATH + "/actuator"))
                .containsExactly(200, 429);
    }

    @Test
    void matchesOtherServletRelativeToContextPath() {
        assertThat(http.collectStatuses(2, "/shop/plain/a")).containsExactly(200, 429);
    }

    @Test
    void formFieldUsedAsKeyIsStillPassedToHandler() {
        List<Reply> replies = Stream.of("name=a", "name=a", "name=b", "name=%zz")
                .map(form -> http.sendRequest(
                        "POST", BASE_PATH + "/form", form, "Content-Type", "application/x-www-form-urlencoded"))
                .toList();

        assertThat(replies).extracting(Reply::status).containsExactly(200, 429, 200, 400);
        assertThat(replies.get(2).body()).isEqualTo("b");
    }

    static class RoutingConfiguration implements WebMvcConfigurer {
        @Override
        public void configurePathMatch(PathMatchConfigurer configurer) {
            PathPatternParser parser = new PathPatternParser();
            parser.setCaseSensitive(false);
            configurer.setPatternParser(parser);
        }

        @Bean
        ServletRegistrationBean<HttpServlet> plain() {
            return new ServletRegistrationBean<>(new NoOpServlet(), "/plain/*");
        }
    }

    static class NoOpServlet extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {}
    }

    @RestController
    static class ApiController {
        @GetMapping("/path/deferred")
        public DeferredResult<String> getDeferredResult() {
            DeferredResult<String> result = new DeferredResult<>();
            result.setResult("ok");
            return result;
        }

        @GetMapping("/path/events")
        public SseEmitter streamEvents() throws IOException {
            SseEmitter emitter = new SseEmitter();
            emitter.send("ok");
            emitter.complete();
            return emitter;
        }

        @GetMapping("/path/forward")
        public ModelAndView forwardRequest() {
            return new ModelAndView("forward:/mvc/path/deferred");
        }

        @GetMapping("/path/throws")
        public void throwException() {
            throw new IllegalStateException("Injected failure");
        }

        @GetMapping("/path/send-error")
        public void sendError(HttpServletResponse response) throws IOException {
            response.sendError(418);
        }

        @GetMapping("/path/reset")
        public void resetResponse(HttpServletResponse response) {
            response.reset();
        }

        @GetMapping("/deferred")
        @RateLimited(limit = 4, window = "1m")
        public DeferredResult<String> getLimitedDeferredResult() {
            return getDeferredResult();
        }

        @GetMapping(path = "/events", produces = "text/event-stream")
        @RateLimited(limit = 4, window = "1m")
        public SseEmitter streamLimitedEvents() throws IOException {
            return streamEvents();
        }

        @GetMapping("/again")
        @RateLimited(limit = 4, window = "1m")
        public ModelAndView forwardToSelf(@RequestParam(defaultValue = "false") boolean done) {
            return new ModelAndView(done ? "forward:/plain/a" : "forward:/mvc/again?done=true");
        }

        @GetMapping("/to-closed")
        public ModelAndView forwardToZeroLimit() {
            return new ModelAndView("forward:/mvc/closed");
        }

        @GetMapping("/closed")
        @RateLimited(limit = 0, window = "1m")
        public void getWithZeroLimit() {}

        @GetMapping("/async/{code}")
        public Callable<ResponseEntity<Void>> respondAsynchronously(@PathVariable int code) {
            return () -> ResponseEntity.status(code).build();
        }

        @GetMapping("/announced")
        public void rejectAfterContentLength(HttpServletResponse response) {
            response.setContentLength(5);
            throw new RateLimitExceededException(
                    "download", new Decision(false, 1, 0, Duration.ofSeconds(1), TestApp.START_TIME), "id");
        }

        @GetMapping("/list")
        public void getList() {}

        @PostMapping("/form")
        public String submitForm(@RequestParam String name) {
            return name;
        }
    }
}
