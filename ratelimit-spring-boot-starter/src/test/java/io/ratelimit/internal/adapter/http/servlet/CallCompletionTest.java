package io.ratelimit.internal.adapter.http.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.net.Socket;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.util.Assert;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.context.request.async.WebAsyncTask;
import org.springframework.web.servlet.mvc.method.annotation.SseEmitter;
import org.springframework.web.servlet.mvc.method.annotation.StreamingResponseBody;

/** Tests that a call to an asynchronous handler completes when the response completes, not when the method returns. */
@Timeout(60)
class CallCompletionTest {
    private static final String SUCCESS_CONDITION = "#exception == null";

    @RestController
    static class Api {
        static final Queue<SseEmitter> OPEN_EMITTERS = new ConcurrentLinkedQueue<>();

        @Autowired
        private JobService jobService;

        @GetMapping("/{kind}/{fails}")
        @RateLimited(name = "work", key = "#kind + #fails", limit = 2, window = "1h", countWhen = SUCCESS_CONDITION)
        public Object runAsyncTask(@PathVariable String kind, @PathVariable boolean fails) {
            Callable<String> task = () -> {
                Assert.state(!fails, "failed");
                return "ok";
            };
            CompletableFuture<String> future = CompletableFuture.supplyAsync(
                    () -> fails ? List.<String>of().get(0) : "ok");
            DeferredResult<String> deferred = new DeferredResult<>();
            SseEmitter emitter = new SseEmitter();
            future.whenComplete((value, failure) -> {
                deferred.setErrorResult(fails ? failure : value);
                if (fails) {
                    emitter.completeWithError(failure);
                } else {
                    emitter.complete();
                }
            });
            return Map.of(
                            "callable",
                            task,
                            "task",
                            new WebAsyncTask<>(task),
                            "deferred",
                            deferred,
                            "emitter",
                            emitter,
                            "stream",
                            (StreamingResponseBody) out -> future.join())
                    .get(kind);
        }

        @GetMapping("/detached")
        public String startDetachedJob() {
            JobService.STARTED_JOBS.add(jobService.runJob());
            return "accepted";
        }

        @GetMapping("/result")
        @RateLimited(limit = 1, window = "1h", countWhen = "#result != 'cached'")
        public Callable<String> result() {
            return () -> "cached";
        }

        @GetMapping("/open")
        @RateLimited(name = "open", key = "all", limit = 2, window = "1h", countWhen = SUCCESS_CONDITION)
        public SseEmitter openEmitter() {
            SseEmitter emitter = new SseEmitter();
            OPEN_EMITTERS.add(emitter);
            return emitter;
        }
    }

    static class JobService {
        static final CompletableFuture<String> JOB_RESULT = new CompletableFuture<>();
        static final Queue<CompletableFuture<String>> STARTED_JOBS = new ConcurrentLinkedQueue<>();

        @RateLimited(limit = 2, window = "1h", headers = "true", countWhen = "#result != 'free'")
        public CompletableFuture<String> runJob() {
            return JOB_RESULT;
        }
    }

    private static TestApp app;

    @BeforeAll
    static void startApp() {
        app = TestApp.start(List.of(Api.class, JobService.class), List.of());
    }

    @AfterAll
    static void stopApp() {
        app.close();
    }

    @ParameterizedTest
    @ValueSource(strings = {"callable", "task", "deferred", "emitter", "stream"})
    void refundsAsyncFailureAndCountsAsyncSuccess(String returnType) {
        assertThat(app.getHttpClient().collectStatuses(3, "/" + returnType + "/true"))
                .containsExactly(500, 500, 500);
        assertThat(app.getHttpClient().collectStatuses(3, "/" + returnType + "/false"))
                .containsExactly(200, 200, 429);
    }

    @Test
    void countWhenEvaluatesAsyncResult() {
        assertThat(app.getHttpClient().collectStatuses(1, "/result")).containsExactly(200);
        await().until(() -> app.getBean(RateLimiter.class)
                .peek("call-completion-test-api-result", "ip:127.0.0.1")
                .allowed());
    }

    @Test
    void clientDisconnectIsNotRefunded() throws IOException {
        int port = app.getContext().getEnvironment().getRequiredProperty("local.server.port", Integer.class);
        CompletableFuture<Void> completion = new CompletableFuture<>();
        SseEmitter emitter;
        try (Socket client = new Socket("127.0.0.1", port)) {
            client.setSoLinger(true, 0);
            client.getOutputStream().write("GET /open HTTP/1.1\r\nHost: a\r\n\r\n".getBytes(UTF_8));
            emitter = await().until(Api.OPEN_EMITTERS::poll, Objects::nonNull);
            emitter.onCompletion(() -> completion.complete(null));
            emitter.send("first");
            assertThat(client.getInputStream().read()).isPositive();
        }
        emitter.completeWithError(await().until(() -> catchThrowable(() -> emitter.send("more")), Objects::nonNull));
        completion.join();
        assertThat(app.getBean(RateLimiter.class).peek("open", "all").remaining())
                .isOne();
    }

    @Test
    void futureCompletedAfterRequestReturnsItsResult() {
        assertThat(app.getHttpClient().collectStatuses(1, "/detached")).containsExactly(200);
        app.getHttpClient().get("/elsewhere");
        JobService.JOB_RESULT.complete("free");
        assertThat(JobService.STARTED_JOBS.remove().join()).isEqualTo("free");
    }
}
