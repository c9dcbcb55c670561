package io.ratelimit.internal.adapter.login;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.caller.CallContext;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.springframework.security.core.Authentication;

/**
 * Coalesces identical concurrent password checks. A duplicate of a running check is not a new guess, so the duplicate
 * waits for the running check, and needs no permit if that check succeeds. This allows a service account to send any
 * number of parallel requests.
 */
final class PasswordCheckCoalescer {

    /** The maximum time for which duplicates wait for a running check. */
    private static final int MAX_WAIT_SECONDS = 5;

    private record CheckKey(
            Object manager,
            String accountName,
            @Nullable Object credentials,
            @Nullable String ip) {}

    private final Map<CheckKey, CompletableFuture<Boolean>> successFutures = new ConcurrentHashMap<>();

    /**
     * Returns a future that completes with true if an identical running check succeeds. The future completes with false
     * immediately if no identical check is running.
     *
     * @param successFuture a future that the caller must complete with true if its own check succeeds, and otherwise
     *     with false
     */
    CompletableFuture<Boolean> awaitIdenticalCheck(
            Object manager, Authentication token, CallContext inboundCall, CompletableFuture<Boolean> successFuture) {
        CheckKey key = new CheckKey(manager, token.getName(), token.getCredentials(), inboundCall.getIp());
        CompletableFuture<Boolean> runningCheck = successFutures.putIfAbsent(key, successFuture);
        if (runningCheck != null) {
            return runningCheck.copy();
        }
        successFuture
                .completeOnTimeout(false, MAX_WAIT_SECONDS, TimeUnit.SECONDS)
                .whenComplete((_, _) -> successFutures.remove(key, successFuture));
        return completedFuture(false);
    }
}
