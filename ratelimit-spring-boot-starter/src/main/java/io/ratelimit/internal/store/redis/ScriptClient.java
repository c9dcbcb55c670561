package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.store.driver.StoreEventLoop;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Runs Lua scripts on Redis, independently of the client library. Methods do not block unless documented otherwise. */
interface ScriptClient extends AutoCloseable {

    /** Matches the errors that Redis raises only before a script's first write, so the script has changed nothing. */
    Pattern NOT_APPLIED_ERROR_PATTERN =
            Pattern.compile("\\b(OOM|READONLY|NOREPLICAS|LOADING|BUSY|MISCONF|MASTERDOWN|CLUSTERDOWN|NOAUTH)\\b");

    /** The minimum timeout for background operations, which applies even if the store's timeout is shorter. */
    Duration MIN_BACKGROUND_TIMEOUT = Duration.ofMillis(1500);

    StoreEventLoop getEventLoop();

    /** Runs {@code operation} with the background timeout. Use it for work that no rate limit check waits for. */
    <T> CompletableFuture<T> runWithTimeout(Supplier<CompletionStage<T>> operation);

    /**
     * Runs {@code script} without a timeout, so the returned future may never complete. Failures are classified by the
     * exception types that {@link StoreDriver} defines.
     */
    CompletableFuture<List<Object>> runScript(Script script, byte[][] keys, byte[][] arguments);

    default CompletableFuture<List<Object>> runScript(Script script, String key, List<String> arguments) {
        return runScript(
                script,
                new byte[][] {key.getBytes(UTF_8)},
                arguments.stream().map(text -> text.getBytes(UTF_8)).toArray(byte[][]::new));
    }

    /** Returns whether this client is configured for Redis Cluster, and can therefore map each key to its node. */
    default boolean isCluster() {
        return false;
    }

    /** Returns the address of the primary that serves {@code key}, or an empty string if the address is unknown. */
    default String getShardAddress(String key) {
        return "";
    }

    default @Nullable String getAddress() {
        return null;
    }

    /** Returns whether a script for {@code key} can be sent without opening a connection first. */
    default boolean isOpen(String key) {
        return true;
    }

    /** Returns an object that identifies the current connection and changes on reconnect, or null if not connected. */
    @Nullable
    Object getConnectionToken();

    /** Returns whether the server reports that it runs in standalone mode. Blocks until the server replies. */
    boolean reportsStandaloneMode();

    CompletableFuture<Void> connect();

    /** Checks whether the primary has changed, and reconnects if it has. Called twice a second. */
    default void monitorPrimary() {}

    /** Closes the connections that this client owns. This method blocks. */
    void disconnect();

    @Override
    void close();
}
