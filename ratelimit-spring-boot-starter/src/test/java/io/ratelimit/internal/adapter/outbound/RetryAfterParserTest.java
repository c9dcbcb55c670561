package io.ratelimit.internal.adapter.outbound;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.http.HttpHeaders;

class RetryAfterParserTest {
    private static final ManualTicker CLOCK = new ManualTicker(Instant.parse("2027-01-01T00:00:00Z"));

    private static Duration parseWait(int status, String... headerLines) {
        HttpHeaders headers = new HttpHeaders();
        Stream.of(headerLines)
                .map(line -> line.split(": ?", 2))
                .forEach(nameAndValue -> headers.add(nameAndValue[0], nameAndValue[1]));
        return RetryAfterParser.parseRetryDelay(status, headers, CLOCK);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        429 | Retry-After: 7                                 | 7000
        503 | retry-after:  1.5                              | 1500
        429 | Retry-After: Fri, 01 Jan 2027 00:00:30 GMT     | 30000
        429 | Retry-After: Fri Jan 01 00:00:30 2027          | 30000
        429 | Retry-After: Thu, 31 Dec 2026 00:00:30 GMT     | 0
        429 | Retry-After: -5                                | 0
        429 | Retry-After: soon                              | 0
        429 | Retry-After: NaN                               | 0
        429 | Retry-After: 99999999999999999999999999        | 9223372036854
        302 | Retry-After: 7                                 | 0
        200 | RateLimit: "a";r=0;t=9                         | 9000
        200 | RateLimit: "a";r=5;t=60, "b";t=3;r=0           | 3000
        200 | RateLimit: "x;r=0,";r=1;t=9                    | 0
        200 | RateLimit: "a";r=01;t=9                        | 0
        200 | RateLimit: "a";r=0;t=-9                        | 0
        200 | RateLimit: limit=10, remaining=0, reset=4      | 4000
        200 | RateLimit: default;a=0;w=50                    | 50000
        200 | RateLimit: a;a=5;w=60, "b";a=0;w=3;pk=:YQ==:   | 3000
        200 | RateLimit: default;a=0;w=50 & Age: 3000        | 0
        200 | RateLimit: default;a=0;w=50 & Age: 0           | 50000
        429 | RateLimit: default;a=0;w=50 & Retry-After: 7   | 7000
        200 | RateLimit-Remaining: 0 & RateLimit-Reset: 12   | 12000
        429 | Retry-After: 60 & Age: 1                       | 59000
        429 | Retry-After: 60 & Age: 3000                    | 0
        403 | Retry-After: 60                                | 60000
        429 | retry-after-ms: 250 & Retry-After: 1           | 250
        403 | x-ratelimit-remaining: 0 & x-ratelimit-reset: 1798761690                                | 90000
        200 | X-RateLimit-Remaining: 1 & X-RateLimit-Reset: 1798761690                                | 0
        200 | X-RateLimit-Remaining: 0 & X-RateLimit-Reset: 1798761690000                             | 90000
        200 | X-RateLimit-Remaining: 0 & X-RateLimit-Reset: 1698761690                                | 0
        200 | X-RateLimit-Remaining: 0                                                                | 0
        200 | X-RateLimit-Remaining: 0 & X-RateLimit-Reset: 1798761690.5 & X-RateLimit-Reset-After: 1.25 | 1250
        200 | x-ratelimit-remaining-requests: 0 & x-ratelimit-reset-requests: 20ms                    | 20
        200 | x-ratelimit-remaining-tokens: 0 & x-ratelimit-reset-tokens: 1h6m0.5s                    | 3960500
        200 | x-ratelimit-remaining-tokens: 9 & x-ratelimit-reset-tokens: 6m0s & x-ratelimit-remaining-requests: 0 & x-ratelimit-reset-requests: 1s | 1000
        200 | x-ratelimit-remaining-tokens: -1 & x-ratelimit-reset-tokens: 5s                         | 0
        200 | anthropic-ratelimit-input-tokens-remaining: 0 & anthropic-ratelimit-input-tokens-reset: 2027-01-01T00:00:45Z | 45000
        200 | anthropic-ratelimit-requests-remaining: 0 & anthropic-ratelimit-requests-reset: 2027-01-01T01:00:05+01:00    | 5000
        200 | anthropic-ratelimit-requests-remaining: 0 & anthropic-ratelimit-requests-reset: 2027-13-01T00:00:45Z         | 0
        """)
    void parsesProviderRateLimitHeaders(int status, String headers, long expectedMillis) {
        assertThat(parseWait(status, headers.split(" & ")).toMillis()).isEqualTo(expectedMillis);
    }

    @Test
    void retryAfterDateIsRelativeToDateHeader() {
        assertThat(parseWait(429, "Date: Fri, 01 Jan 2027 05:00:00 GMT", "Retry-After: Fri, 01 Jan 2027 05:00:10 GMT"))
                .hasSeconds(10);
    }

    @Test
    void randomHeaderValueNeverThrowsOrYieldsNegativeWait() {
        Random random = new Random(7);
        List<String> fragments = List.of(
                "\"",
                "\\",
                ",",
                ";",
                "r=0",
                "t=",
                "9",
                "-",
                ".",
                " ",
                "GMT",
                "ms",
                "2027-01-01T",
                "Z",
                "Fri, 01 Jan ",
                "99999999999",
                " 00:00:00 ");
        for (int i = 0; i < 5000; i++) {
            String headerValue = random.ints(random.nextInt(12), 0, fragments.size())
                    .mapToObj(fragments::get)
                    .collect(Collectors.joining());
            assertThat(parseWait(
                            429,
                            "Retry-After: " + headerValue,
                            "RateLimit: " + headerValue,
                            "Date: " + headerValue,
                            "X-RateLimit-Remaining: 0",
                            "X-RateLimit-Reset: " + headerValue))
                    .isGreaterThanOrEqualTo(Duration.ZERO);
        }
    }
}
