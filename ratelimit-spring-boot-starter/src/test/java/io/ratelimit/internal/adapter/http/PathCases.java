package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.net.URLEncoder;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Tests path limits in an application behind a trusted proxy. */
abstract class PathCases extends WebCases {

    PathCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties("ratelimit.trusted-proxies=127.0.0.1, 10.0.0.0/8");
        definePathLimit("proxied", "/proxied", 1);
        definePathLimit("grouped", "/grouped", 1);
        definePathLimit("keyless", "/keyless", 2, "key=header('X-Key')");
        definePathLimit("get", "/get", 2, "methods=get");
        definePathLimit("most", "/most/**", 1, "exclude-paths=/most/public/**");
        definePathLimit("spelled", "/spelled/path", 0);
        definePathLimit("overlap", "/overlap/**,/overlap/{id}", 2, "cost=@meter.cost()");
        definePathLimit("tenant", "/tenants/{tenant}/**", 1, "key=pathVariable('tenant')");
        definePathLimit("param", "/param", 5, "key=param('q')", "cost=param('n')");
        definePathLimit("each", "/stacked", 2, "key=header('X-Key')");
        definePathLimit("everyone", "/stacked", 5, "key=all");
        definePathLimit("waits", "/waits", 1, "max-wait=90s");
        definePathLimit("failures", "/status/{code}", 2, "count-when=status >= 400");
        definePathLimit("cors", "/cors/path", 2);
        definePathLimit("odd", "/odd/{id}", 1, "key={pathVariable('id'), param('q'), header('X-Key'), ip}");
        definePathLimit("odd-cost", "/odd/**", 3, "cost=param('n') ?: 0");
        return List.of(ApiController.class, WildcardController.class, stack.corsConfiguration());
    }

    @Test
    void usesRightmostUntrustedEntryAsClientAddress() {
        assertThat(getStatusesForHeaderValues(
                        "/proxied",
                        FORWARDED_FOR,
                        "198.51.100.1, 203.0.113.1",
                        "198.51.100.2, 203.0.113.1, 10.1.2.3",
                        "198.51.100.2, 203.0.113.2"))
                .containsExactly(200, 429, 200);
    }

    @Test
    void groupsIpv6ByPrefixAndTreatsMappedAddressesAsIpv4() {
        assertThat(getStatusesForHeaderValues(
                        "/grouped",
                        FORWARDED_FOR,
                        "2001:db8::1",
                        "2001:db8::2",
                        "::ffff:203.0.113.7",
                        "::ffff:203.0.113.8",
                        "203.0.113.7"))
                .containsExactly(200, 429, 200, 200, 429);
    }

    @Test
    void callersWithoutKeyHaveSeparateBuckets() {
        assertThat(http.collectStatuses(3, "/keyless", FORWARDED_FOR, "203.0.113.1"))
                .containsExactly(200, 200, 429);
        assertThat(http.collectStatuses(1, "/keyless", FORWARDED_FOR, "203.0.113.2"))
                .containsExactly(200);
    }

    @Test
    void limitOnGetAlsoAppliesToHeadOnly() {
        assertThat(Stream.of("POST", "HEAD", "GET", "HEAD", "POST")
                        .map(method -> http.sendRequest(method, "/get", null)))
                .extracting(reply -> reply.status() + " " + reply.getHeader(REMAINING_HEADER))
                .containsExactly("200 ", "200 1", "200 0", "429 0", "200 ");
    }

    @Test
    void excludedPathsAreNotCounted() {
        assertThat(getStatuses("/most/public/a", "/most", "/most/a", "/most/public/a", "/mostly"))
                .containsExactly(200, 200, 429, 200, 200);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/spelled/path?a=b", "/%73pelled/p%61th", "/spelled;a=b/path;c"})
    void countsEveryPathEncodingThatRouterAccepts(String path) {
        assertThat(http.get(path).status()).isEqualTo(429);
    }

    @Test
    void overlappingPatternsAreEvaluatedAndChargedOnce() {
        assertThat(http.collectStatuses(3, "/overlap/1")).containsExactly(200, 200, 429);
        assertThat(app.getBean(CountingCostProvider.class).invocationCount).hasValue(3);
    }

    @Test
    void pathVariableKeyIsIndependentOfEncoding() {
        assertThat(getStatuses("/tenants/a/x", "/tenants/%61/y", "/tenants/a;v=1/z", "/tenants/b/x"))
                .containsExactly(200, 429, 429, 200);
    }

    @Test
    void readsKeyAndCostFromRequestParameters() {
        assertThat(getStatuses("/param?q=a&n=x", "/param?q=a&n=5", "/param?q=a&n=1", "/param?q=b&n=1"))
                .containsExactly(400, 200, 429, 200);
    }

    @Test
    void rejectionDoesNotChargeOtherPathLimits() {
        assertThat(http.collectStatuses(20, "/stacked", "X-Key", "A"))
                .filteredOn(status -> status == 200)
                .hasSize(2);
        assertThat(http.collectStatuses(2, "/stacked", "X-Key", "B")).containsExactly(200, 200);
        assertThat(getRemaining("everyone", "all")).isEqualTo(1);
    }

    @Test
    void requestWaitsForPermitUnlessMaxWaitIsExceeded() {
        http.get("/waits");
        CompletableFuture<Reply> waitingReply = CompletableFuture.supplyAsync(() -> http.get("/waits"));
        await().until(() -> app.getClock().getPendingTimerCount() == 1);

        assertThat(http.get("/waits").status()).isEqualTo(429);
        assertThat(waitingReply).isNotDone();
        app.getClock().advanceTime(Duration.ofMinutes(1));
        assertThat(waitingReply.join().status()).isEqualTo(200);
    }

    @Test
    void countWhenCountsOnlyErrorStatuses() {
        assertThat(getStatuses("/status/404", "/status/200")).containsExactly(404, 200);
        await().until(() -> getRemaining("failures", "127.0.0.1") == 1);
        assertThat(getStatuses("/status/0", "/status/200")).containsExactly(500, 429);
    }

    @Test
    void pathLimitRejectionHasCorsHeaders() {
        assertRejectionHasCorsHeaders("/cors/path");
    }

    @Test
    void malformedKeysAndHeadersNeverCause500() {
        Random random = new Random(2);
        Set<Integer> observedStatuses = new TreeSet<>();
        for (int i = 0; i < 300; i++) {
            String path = "/odd/x" + urlEncode(generateMalformedText(random)) + "?q="
                    + urlEncode(generateMalformedText(random)) + "&n="
                    + (random.nextBoolean() ? random.nextInt(5) : urlEncode(generateMalformedText(random)));
            String[] headers = Stream.of("X-Key", FORWARDED_FOR, "X-Request-Id", "Origin", "Accept")
                    .filter(name -> random.nextBoolean())
                    .flatMap(name ->
                            Stream.of(name, generateMalformedText(random).replaceAll("[^ -~]", "?")))
                    .toArray(String[]::new);
            Reply reply = http.get(path, headers);

            assertThat(reply.status()).as("%s %s", path, List.of(headers)).isLessThan(500);
            if (reply.status() == 429) {
                assertThat(readJson(reply, "$.error")).containsEntry("code", "RATE_LIMIT_EXCEEDED");
            }
            observedStatuses.add(reply.status());
        }
        assertThat(observedStatuses).contains(200, 400, 429);
    }

    private static String generateMalformedText(Random random) {
        String[] parts = ("\"|'|,|:|::|[|]|%|%s|{|}|#{1}|${a}|.|-|1|1E999|1.2.3.4|::ffff:|/8|*| |\n|é|😀|<b>|;|null|"
                        + "9".repeat(90))
                .split("\\|", -1);
        return random.ints(random.nextInt(5), 0, parts.length)
                .mapToObj(i -> parts[i])
                .collect(Collectors.joining());
    }

    private static String urlEncode(String text) {
        return URLEncoder.encode(text, UTF_8);
    }

    public static class CountingCostProvider {
        final AtomicInteger invocationCount = new AtomicInteger();

        public int cost() {
            invocationCount.incrementAndGet();
            return 1;
        }
    }

    @RestController
    static class ApiController {
        @Bean
        CountingCostProvider meter() {
            return new CountingCostProvider();
        }

        /** Responds with the status {@code code}, or throws an exception if {@code code} is not a valid status. */
        @GetMapping("/status/{code}")
        ResponseEntity<Void> respondWithStatus(@PathVariable int code) {
            return ResponseEntity.status(code).build();
        }
    }
}
