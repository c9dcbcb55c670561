package io.ratelimit.internal.adapter.outbound;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.platform.boot.BootHeaders;
import io.ratelimit.spi.Ticker;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;

/**
 * Parses the response headers in which a provider specifies how long a client must wait. A malformed value results in
 * no delay.
 */
final class RetryAfterParser {
    private static final String DECIMAL_REGEX = "(\\d+(?:\\.\\d+)?)";
    private static final Pattern NUMBER_PATTERN = Pattern.compile(DECIMAL_REGEX);
    private static final Pattern ZERO_PATTERN = Pattern.compile("0+(?:\\.0+)?");
    private static final Pattern QUOTED_STRING_PATTERN = Pattern.compile("\"(?:[^\"\\\\]++|\\\\.)*+\"");

    /** Matches OpenAI's duration format, such as {@code 6m0s}, {@code 1.5s} and {@code 20ms}. */
    private static final Pattern DURATION_PATTERN =
            Pattern.compile("(?:%1$sh)?(?:%1$sm)?(?:%1$ss)?(?:%1$sms)?".formatted(DECIMAL_REGEX));

    private static final double[] DURATION_UNIT_SECONDS = {3600, 60, 1, 0.001};

    /**
     * Matches the lower-case names of the remaining-quota headers of GitHub, Discord, OpenAI, Anthropic and the early
     * IETF drafts.
     */
    private static final Pattern REMAINING_HEADER = Pattern.compile(".*rate-?limit.*-remaining.*");

    /**
     * Matches a comma between two policies in the {@code RateLimit} header. It excludes the commas that separate the
     * members of the single policy in IETF draft 7.
     */
    private static final Pattern POLICY_SEPARATOR = Pattern.compile(",(?!\\s*(?:limit|remaining|reset)=)");

    private static final Pattern POLICY_EXHAUSTED = Pattern.compile("\\b(?:a|r|remaining)=0+(?![\\d.])");
    private static final Pattern POLICY_RESET = Pattern.compile("\\b(?:w|t|reset)=" + DECIMAL_REGEX);

    /**
     * The smallest reset value that is interpreted as an epoch time, which is in the year 2001. A smaller value is a
     * delay in seconds.
     */
    private static final double MIN_EPOCH_SECONDS = 1e9;

    private final HttpHeaders headers;
    private final Ticker ticker;

    private RetryAfterParser(HttpHeaders headers, Ticker ticker) {
        this.headers = headers;
        this.ticker = ticker;
    }

    /**
     * Returns the delay that the response requests, or zero if it requests none. {@code Retry-After} takes precedence
     * over the quota headers. The quota headers of a cached response are ignored, as the IETF draft specifies.
     */
    static Duration parseRetryDelay(int status, HttpHeaders headers, Ticker ticker) {
        RetryAfterParser parser = new RetryAfterParser(headers, ticker);
        double ageSeconds = parseNumber(parser.getHeaderValue(HttpHeaders.AGE));
        double delaySeconds =
                status == 429 || status == 503 || status == 403 ? parser.parseRetryAfter() - ageSeconds : 0;
        if (delaySeconds <= 0 && ageSeconds == 0) {
            delaySeconds = Math.max(parser.parsePolicies(), parser.parseExhaustedQuotas());
        }
        // The cast saturates at Long.MAX_VALUE.
        return Duration.ofNanos((long) (Math.max(0, delaySeconds) * 1e9));
    }

    private double parseRetryAfter() {
        double delayMillis = parseNumber(getHeaderValue("Retry-After-Ms"));
        if (delayMillis > 0) {
            return delayMillis / 1000;
        }
        String value = getHeaderValue(HttpHeaders.RETRY_AFTER);
        return NUMBER_PATTERN.matcher(value).matches()
                ? parseNumber(value)
                : parseSecondsUntilDate(HttpHeaders.RETRY_AFTER);
    }

    private double parsePolicies() {
        String policies = String.join(",", BootHeaders.getHeaderValues(headers, QuotaHeaders.STATE));
        return POLICY_SEPARATOR
                .splitAsStream(QUOTED_STRING_PATTERN.matcher(policies).replaceAll(""))
                .filter(policy -> POLICY_EXHAUSTED.matcher(policy).find())
                .flatMap(policy -> POLICY_RESET.matcher(policy).results())
                .mapToDouble(resetMatch -> parseNumber(resetMatch.group(1)))
                .reduce(0, Math::max);
    }

    /** Returns the longest time until a reset, in seconds, among the quotas whose {@code remaining} header is 0. */
    private double parseExhaustedQuotas() {
        return BootHeaders.getHeaderNames(headers).stream()
                .map(headerName -> headerName.toLowerCase(Locale.ROOT))
                .filter(headerName -> REMAINING_HEADER.matcher(headerName).matches()
                        && ZERO_PATTERN.matcher(getHeaderValue(headerName)).matches())
                .mapToDouble(headerName -> parseReset(headerName.replace("remaining", "reset")))
                .reduce(0, Math::max);
    }

    private double parseReset(String headerName) {
        // Discord's X-RateLimit-Reset-After is a relative delay, so clock skew does not affect it.
        double delaySeconds = parseNumber(getHeaderValue(headerName + "-after"));
        if (delaySeconds > 0) {
            return delaySeconds;
        }
        String value = getHeaderValue(headerName);
        if (NUMBER_PATTERN.matcher(value).matches()) {
            double resetValue = parseNumber(value);
            double epochSeconds = resetValue < MIN_EPOCH_SECONDS * 1000 ? resetValue : resetValue / 1000;
            return resetValue < MIN_EPOCH_SECONDS ? resetValue : epochSeconds - getProviderEpochMillis() / 1000.0;
        }
        Matcher durationMatcher = DURATION_PATTERN.matcher(value);
        return durationMatcher.matches()
                ? IntStream.range(0, DURATION_UNIT_SECONDS.length)
                        .mapToDouble(unitIndex ->
                                parseNumber(durationMatcher.group(unitIndex + 1)) * DURATION_UNIT_SECONDS[unitIndex])
                        .sum()
                : parseSecondsUntilDate(headerName);
    }

    /**
     * Returns the number of seconds until the time in the header {@code headerName}, or 0 if the value is invalid. The
     * value is an HTTP date, or an RFC 3339 timestamp as Anthropic sends it.
     */
    private double parseSecondsUntilDate(String headerName) {
        String value = getHeaderValue(headerName);
        try {
            long epochMillis = !value.isEmpty() && Character.isDigit(value.charAt(0))
                    ? Instant.parse(value).toEpochMilli()
                    : headers.getFirstDate(headerName);
            return Math.max(0, epochMillis - getProviderEpochMillis()) / 1000.0;
        } catch (IllegalArgumentException | ArithmeticException | DateTimeException e) {
            return 0;
        }
    }

    /**
     * Returns the time in the response's {@code Date} header, or the local time if that header is missing or invalid.
     */
    private long getProviderEpochMillis() {
        long dateMillis = headers.getDate();
        return dateMillis > 0 ? dateMillis : ticker.now() / 1_000_000;
    }

    private String getHeaderValue(String headerName) {
        return requireNonNullElse(headers.getFirst(headerName), "").strip();
    }

    /** Parses {@code text} as an unsigned decimal number. Returns 0 if {@code text} is null or has another format. */
    private static double parseNumber(@Nullable String text) {
        return text != null && NUMBER_PATTERN.matcher(text).matches() ? Double.parseDouble(text) : 0;
    }
}
