package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;
import reactor.util.retry.Retry;

/** Tests the headers and body of rejection responses, and that reading a key preserves the request body. */
abstract class RejectionCases extends WebCases {
    private static final String[] FORM_CONTENT_TYPE = {"Content-Type", "application/x-www-form-urlencoded"};

    RejectionCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties("ratelimit.headers=both", "ratelimit.trusted-proxies=127.0.0.1");
        addProperties(
                "spring.web.resources.static-locations=classpath:/pages/static/",
                "spring.mustache.prefix=classpath:/pages/");
        definePathLimit("requests", "/chat", 5);
        definePathLimit("tokens", "/chat", 1000, "cost=600");
        definePathLimit("burst", "/burst", 2, "burst=10");
        definePathLimit("brief", "/brief", 10, "window=100ms");
        definePathLimit("hourly", "/hourly", 3, "window=1h");
        definePathLimit("cached", "/cached/path", 0);
        definePathLimit("page", "/page", 1, "cost=param('n') ?: 1");
        definePathLimit("hook", "/hook/**", 1, "key=param('tenant')");
        definePathLimit("upstream", "/upstream/**", 100);
        definePathLimit("inside", "/inside", 0, "condition=!ipIn('::1', '10.0.0.0/8, 192.0.2.7')");
        definePathLimit("exact", "/exact", 1, "key=address");
        definePathLimit("slash", "/slash", 1);
        return List.of(
                ApiController.class,
                LimitedService.class,
                WildcardController.class,
                CatchAllAdvice.class,
                stack.nativeApiController());
    }

    @Test
    void rejectionReportsRejectingLimitAndIetfHeadersListAllLimits() {
        List<Reply> replies = sendRequests(2, "/chat");

        assertThat(replies)
                .extracting(reply ->
                        reply.status() + " " + reply.getHeader(LIMIT_HEADER) + " " + reply.getHeader(REMAINING_HEADER))
                .containsExactly("200 1000 400", "429 1000 400");
        assertThat(replies.get(1).getHeader("RateLimit-Policy"))
                .isEqualTo("\"tokens\";q=1000;w=60, \"requests\";q=5;w=60");
        assertThat(replies.get(1).getHeader("RateLimit"))
                .startsWith("\"tokens\";r=400;t=12;a=400;w=12, \"requests\";r=4;");
    }

    @Test
    void remainingHeaderNeverExceedsLimitHeader() {
        assertThat(sendRequests(11, "/burst"))
                .extracting(reply -> reply.getHeader(LIMIT_HEADER) + reply.getHeader(REMAINING_HEADER))
                .containsExactly("22", "22", "22", "22", "22", "22", "22", "22", "21", "20", "20");
    }

    @Test
    void ietfHeadersReportExactRateAndTimeToNextPermit() {
        assertThat(http.get("/brief").getHeader("RateLimit-Policy")).isEqualTo("\"brief\";q=100;w=1");
        assertThat(sendRequests(3, "/hourly").get(2).getHeader("RateLimit"))
                .isEqualTo("\"hourly\";r=0;t=1200;a=0;w=1200");
    }

    @ParameterizedTest
    @CsvSource({"/cached/path, 429", "/cached/method, 429", "/cached/method?n=x, 400"})
    void rejectionIsNotCacheable(String path, int expectedStatus) {
        Reply reply = http.get(path);

        assertThat(reply.status()).isEqualTo(expectedStatus);
        assertThat(reply.getHeader("Cache-Control")).isEqualTo("no-store");
        assertThat(reply.getHeader("CDN-Cache-Control") + reply.getHeader("Expires"))
                .isEmpty();
        assertThat(http.get("/cached/other").getHeader("Cache-Control")).isEqualTo("public, max-age=3600");
    }

    @Test
    void htmlClientReceivesApplicationErrorPage() {
        String[] acceptHtmlHeader = {"Accept", "text/html,application/xml;q=0.9,*/*;q=0.8"};
        Reply rejectedReply = sendRequests(2, "/page", acceptHtmlHeader).get(1);

        assertThat(rejectedReply.status()).isEqualTo(429);
        assertThat(rejectedReply.getHeader("Content-Type")).startsWith("text/html");
        assertThat(rejectedReply.body()).contains("<p>429: try in 60 s</p>");
        assertThat(rejectedReply.getHeader(RETRY_AFTER) + " " + rejectedReply.getHeader(REMAINING_HEADER))
                .isEqualTo("60 0");
        assertThat(http.get("/cached/method", acceptHtmlHeader).body()).contains("<p>429: ");
        assertThat(http.get("/page?n=x", acceptHtmlHeader))
                .extracting(Reply::status, Reply::body)
                .containsExactly(400, "<p>Static</p>\n");
        assertThat(http.get("/page", "Accept", "application/json, text/html").getHeader("Content-Type"))
                .startsWith("application/json");
    }

    @ParameterizedTest
    @CsvSource({"/retried, 429", "/zipped, 429", "/zipped?broken=true, 500"})
    void unwrapsRejectionFromReactorExceptions(String path, int expectedStatus) {
        assertThat(http.get(path).status()).isEqualTo(expectedStatus);
    }

    @ParameterizedTest
    @CsvSource({"/hook/raw?tenant=a, x=%7E1&y", "/hook/raw, tenant=b&x=%7E1", "/raw, tenant=c&x=%7E1"})
    void preservesFormBodyWhenKeyIsInQueryOrBody(String path, String body) {
        assertThat(http.sendRequest("POST", path, body, FORM_CONTENT_TYPE).body())
                .isEqualTo(body);
        assertThat(http.sendRequest(
                                "POST",
                                path,
                                body,
                                FORM_CONTENT_TYPE[0],
                                FORM_CONTENT_TYPE[1],
                                FORWARDED_FOR,
                                "203.0.113.1")
                        .status())
                .isEqualTo(429);
    }

    @Test
    void readsKeyFromChunkedForm() throws Exception {
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + http.getPort() + "/raw"))
                .headers(FORM_CONTENT_TYPE)
                .version(HttpClient.Version.HTTP_1_1)
                .POST(HttpRequest.BodyPublishers.ofInputStream(
                        () -> new ByteArrayInputStream("tenant=e".getBytes(UTF_8))))
                .build();

        assertThat(HttpClient.newHttpClient()
                        .send(request, HttpResponse.BodyHandlers.ofString())
                        .body())
                .isEqualTo("tenant=e");
        assertThat(http.sendRequest("POST", "/raw", "tenant=e", FORM_CONTENT_TYPE)
                        .status())
                .isEqualTo(429);
    }

    @Test
    void formIsBoundAfterKeyIsRead() {
        assertThat(http.sendRequest("POST", "/hook/bound?x=1", "tenant=d+%C3%A9", FORM_CONTENT_TYPE)
                        .body())
                .isEqualTo("d é 1");
        assertThat(getRemaining("hook", "d é")).isZero();
    }

    @ParameterizedTest
    @CsvSource({"429, 50, 40, 50 40", "200, 50, 1, 50 1", "200, 1000, 1000, 100 99"})
    void headersReportMoreRestrictiveOfLocalAndUpstreamQuota(
            int upstreamStatus, int upstreamLimit, int upstreamRemaining, String expectedQuota) {
        Reply reply = http.get(
                "/upstream/%d/%d/%d".formatted(upstreamStatus, upstreamLimit, upstreamRemaining),
                FORWARDED_FOR,
                "203.0.113." + upstreamRemaining % 250);

        assertThat(reply.getHeader(LIMIT_HEADER) + " " + reply.getHeader(REMAINING_HEADER))
                .isEqualTo(expectedQuota);
        assertThat(reply.getHeader("RateLimit")).contains("\"theirs\";r=" + upstreamRemaining, "\"upstream\";r=99");
    }

    @Test
    void ipInAndAddressExpressionsUseExactAddress() {
        assertThat(getStatusesForHeaderValues(
                        "/inside", FORWARDED_FOR, "::1", "10.1.2.3", "192.0.2.7", "::2", "11.0.0.1"))
                .containsExactly(200, 200, 200, 429, 429);
        assertThat(getStatusesForHeaderValues("/exact", FORWARDED_FOR, "2001:db8::1", "2001:db8::2", "2001:DB8:0::1"))
                .containsExactly(200, 200, 429);
    }

    @Test
    void ignoresTrailingSlashWhenMatchingPath() {
        assertThat(getStatuses("/slash", "/slash/")).containsExactly(200, 429);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/plain", "/plain/mono"})
    void synchronousServiceResolvesCaller(String path) {
        String addressPrefix = path.length() + ".0.2.";
        assertThat(getStatusesForHeaderValues(
                        path, FORWARDED_FOR, addressPrefix + 1, addressPrefix + 2, addressPrefix + 1))
                .containsExactly(200, 200, 429);
    }

    static class LimitedService {
        @RateLimited(limit = 0, window = "1m")
        public Mono<String> callWithZeroLimit() {
            return Mono.just("never");
        }

        @RateLimited(key = "ip", limit = 1, window = "1m")
        public String callWithIpKey() {
            return "plain";
        }
    }

    record FormFields(String tenant, String x) {}

    @RestController
    static class ApiController {
        private final LimitedService service;

        ApiController(LimitedService service) {
            this.service = service;
        }

        @GetMapping("/cached/method")
        @RateLimited(limit = 0, window = "1m", cost = "param('n') ?: 1")
        public void getCacheable() {}

        @GetMapping("/retried")
        public Mono<String> callWithRetry() {
            return service.callWithZeroLimit().retryWhen(Retry.max(2));
        }

        @GetMapping("/zipped")
        public Mono<?> zipCalls(@RequestParam(defaultValue = "false") boolean broken) {
            return Mono.zipDelayError(
                    service.callWithZeroLimit(),
                    broken ? Mono.error(new IllegalStateException()) : service.callWithZeroLimit());
        }

        @PostMapping("/hook/bound")
        public String bindForm(FormFields fields) {
            return fields.tenant() + " " + fields.x();
        }

        @GetMapping("/upstream/{status}/{limit}/{left}")
        public ResponseEntity<String> simulateUpstream(
                @PathVariable int status, @PathVariable String limit, @PathVariable String left) {
            return ResponseEntity.status(status)
                    .header(LIMIT_HEADER, limit)
                    .header(REMAINING_HEADER, left)
                    .header("RateLimit", "\"theirs\";r=" + left)
                    .body("theirs");
        }

        @GetMapping("/plain")
        public String callService() {
            return service.callWithIpKey();
        }

        @GetMapping("/plain/mono")
        public Mono<String> callServiceInMono() {
            return Mono.just(service.callWithIpKey());
        }
    }
}
