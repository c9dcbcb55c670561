package io.ratelimit.internal.adapter.http.response;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.platform.boot.BootTypes;
import java.io.IOException;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ClassUtils;
import reactor.core.Exceptions;

/** Finds a rejection inside the wrapper exceptions of other libraries. */
public final class RateLimitExceptionFinder {
    private static final @Nullable Class<?> RETRY_EXCEPTION_TYPE =
            BootTypes.RETRY_EXCEPTION.findClass().orElse(null);

    private static final boolean REACTOR_PRESENT =
            ClassUtils.isPresent("reactor.core.Exceptions", RateLimitExceptionFinder.class.getClassLoader());

    private RateLimitExceptionFinder() {}

    /**
     * Returns the {@link RateLimitException} in {@code throwable}, or null if there is none. Unwraps the wrapper
     * exceptions of futures, retries, OkHttp and Reactor, but not the application's own wrapper exceptions.
     */
    public static @Nullable RateLimitException findRateLimitException(@Nullable Throwable throwable) {
        if (throwable == null || throwable instanceof RateLimitException) {
            return (RateLimitException) throwable;
        }
        if (throwable instanceof CompletionException
                || throwable instanceof ExecutionException
                || (RETRY_EXCEPTION_TYPE != null && RETRY_EXCEPTION_TYPE.isInstance(throwable))
                || (REACTOR_PRESENT && Exceptions.isRetryExhausted(throwable))) {
            return findRateLimitException(throwable.getCause());
        }
        // An asynchronous OkHttp call can fail only with an IOException, which the calling SDK may wrap again.
        Throwable wrapperException = throwable.getCause() instanceof IOException cause ? cause : throwable;
        if (wrapperException instanceof IOException
                && wrapperException.getCause() instanceof RateLimitException rejection) {
            return rejection;
        }
        return REACTOR_PRESENT && Exceptions.isMultiple(throwable)
                ? findLongestRejection(Exceptions.unwrapMultipleExcludingTracebacks(throwable))
                : null;
    }

    /**
     * Returns the rejection with the longest retry delay. Returns null if any of {@code failures} is not a rate limit
     * exception, because a rejection must not hide another failure.
     */
    private static @Nullable RateLimitException findLongestRejection(List<Throwable> failures) {
        List<RateLimitException> rejections = failures.stream()
                .map(RateLimitExceptionFinder::findRateLimitException)
                .filter(Objects::nonNull)
                .toList();
        return rejections.size() < failures.size()
                ? null
                : rejections.stream()
                        .max(Comparator.comparing(rejection ->
                                requireNonNullElse(HttpError.of(rejection).retryAfter(), Decision.NEVER)))
                        .orElse(null);
    }
}
