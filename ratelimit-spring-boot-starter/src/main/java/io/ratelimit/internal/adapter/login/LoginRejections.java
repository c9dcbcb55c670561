package io.ratelimit.internal.adapter.login;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.WebCall;
import io.ratelimit.internal.adapter.http.response.ErrorPageResolver;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.plan.LimitResult;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.security.authentication.LockedException;
import org.springframework.security.web.WebAttributes;
import org.springframework.web.util.HtmlUtils;

/**
 * Converts a rejected login attempt to an exception. A browser form login gets an authentication failure, so that
 * Spring Security redirects to the login form.
 */
final class LoginRejections {
    /** The session attribute in which Spring Security stores the last authentication failure for the login page. */
    static final String SESSION_ATTRIBUTE = WebAttributes.AUTHENTICATION_EXCEPTION;

    private static final String TOO_MANY_FAILURES_MESSAGE = "Too many failed sign-ins.";

    /** The fixed error text that Spring Security's generated login page displays for every failure. */
    private static final String DEFAULT_ERROR_MARKUP = ">Invalid credentials<";

    private LoginRejections() {}

    static RuntimeException toException(LimitResult rejection, CallContext inboundCall) {
        RateLimitException exception = rejection.toException();
        if (!(exception instanceof RateLimitExceededException) || !isBrowserFormLogin(inboundCall)) {
            return exception;
        }
        HttpError error = HttpError.of(exception);
        ((WebCall) inboundCall).writeErrorHeaders(error);
        Long retryAfterSeconds = error.getRetryAfterSeconds();
        return new LockedException(TOO_MANY_FAILURES_MESSAGE
                + (retryAfterSeconds == null ? "" : " Try again in " + formatDuration(retryAfterSeconds) + "."));
    }

    static boolean isBrowserFormLogin(CallContext inboundCall) {
        return inboundCall instanceof WebCall call
                && call.isFormPost()
                && ErrorPageResolver.prefersHtml(call)
                && call.getHeader(HttpHeaders.AUTHORIZATION) == null;
    }

    /** Formats {@code seconds} as seconds, minutes or hours, rounding up to a whole unit. */
    private static String formatDuration(long seconds) {
        long unitSeconds = seconds < 60 ? 1 : seconds <= 2 * 3600 ? 60 : 3600;
        long unitCount = (seconds + unitSeconds - 1) / unitSeconds;
        return unitCount
                + (unitSeconds == 1 ? " second" : unitSeconds == 60 ? " minute" : " hour")
                + (unitCount == 1 ? "" : "s");
    }

    /** Returns the message of {@code failure} if it is a lockout exception from this class, and otherwise null. */
    static @Nullable String findLockoutMessage(@Nullable Object failure) {
        return failure instanceof LockedException lockedException
                        && String.valueOf(lockedException.getMessage()).startsWith(TOO_MANY_FAILURES_MESSAGE)
                ? lockedException.getMessage()
                : null;
    }

    /** Returns {@code generatedPage} with Spring Security's default error text replaced by {@code message}. */
    static byte[] replaceErrorMessage(byte[] generatedPage, String message) {
        return new String(generatedPage, UTF_8)
                .replace(DEFAULT_ERROR_MARKUP, ">" + HtmlUtils.htmlEscape(message) + "<")
                .getBytes(UTF_8);
    }
}
