package io.ratelimit.internal.store.driver;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.algorithm.AcquireDelta;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.spi.RateLimitStore;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * The interface through which the remote bucket store accesses a store. It provides an event loop for replies, and
 * optional capabilities that only some stores have. {@link CustomStoreDriver} adapts any {@link RateLimitStore}, and
 * the default methods describe such a store. Methods do not block, except for {@link #disconnect} and {@link #close}.
 */
@SuppressWarnings("ArrayRecordComponent") // These records are never compared.
public interface StoreDriver extends AutoCloseable {

    /**
     * One operation, with optional hints that a store may use to save a round trip.
     *
     * @param expected the last known version of the key, which is also set for a read
     * @param contentionStartMicros when this instance began to wait for the key, in microseconds on the store's clock.
     *     If two instances claim CAS priority, the instance with the earlier time gets it.
     * @param priorityMicros how long to claim CAS priority if this CAS fails; 0 for no claim
     * @param delta the acquisition to append instead of failing the CAS, if the stored bucket has enough permits
     * @param resetsBucket whether the operation resets the bucket, so that other instances must not treat the missing
     *     key as an eviction
     */
    record CasRequest(
            RateLimitStore.Operation operation,
            byte @Nullable [] expected,
            CasMatch match,
            long contentionStartMicros,
            long priorityMicros,
            @Nullable AcquireDelta delta,
            boolean resetsBucket) {

        /** Creates a request without hints, for a value that need not be a bucket. */
        public static CasRequest createWithoutHints(RateLimitStore.Operation operation) {
            byte[] expected = switch (operation) {
                case RateLimitStore.CompareAndSet compareAndSet -> compareAndSet.expected();
                case RateLimitStore.Delete delete -> delete.expected();
                case RateLimitStore.Read _ -> null;
            };
            return of(operation, expected, expected == null ? new CasMatch.Absent() : new CasMatch.SameBytes());
        }

        public static CasRequest of(RateLimitStore.Operation operation, byte @Nullable [] expected, CasMatch match) {
            return new CasRequest(operation, expected, match, 0, 0, null, false);
        }
    }

    /**
     * The status of one operation. A store that ignores the hints returns only {@code APPLIED} and {@code NOT_APPLIED}.
     */
    enum CasStatus {
        /** The key had the expected value. */
        APPLIED,
        /** The key did not have the expected value, or the operation was only a read. */
        NOT_APPLIED,
        /** Another instance has claimed CAS priority for the key. */
        PRIORITY_DENIED,
        /** The write was applied, and replaced a value of another data type. */
        REPLACED,
        /** Another instance wrote first, and the {@link AcquireDelta} was appended to that instance's value. */
        DELTA_APPENDED
    }

    /**
     * The result of one operation.
     *
     * @param currentValue the value that the store found, or null if the key had no value. A driver may omit the value
     *     if the write was applied.
     */
    record CasResult(CasStatus status, byte @Nullable [] currentValue) {

        public boolean isApplied() {
            return status != CasStatus.NOT_APPLIED && status != CasStatus.PRIORITY_DENIED;
        }
    }

    /**
     * The store's reply to a batch.
     *
     * @param results one result per request, or an empty list if the store did not execute the batch because of its
     *     deadline
     */
    record Reply(Instant time, List<CasResult> results) {}

    /**
     * A failure that guarantees that no operation of the batch was applied. After any other failure, the outcome is
     * unknown.
     */
    final class NotAppliedException extends RuntimeException {
        private static final long serialVersionUID = 1;

        public NotAppliedException(Throwable cause) {
            super(cause);
        }
    }

    /** A failure that does not indicate an outage, such as a closed connection. A retry may succeed. */
    final class TransientStoreException extends RuntimeException {
        private static final long serialVersionUID = 1;

        public TransientStoreException(Throwable cause) {
            super(cause);
        }
    }

    /** Returns the store type, as the actuator endpoint reports it. */
    String getType();

    StoreEventLoop getEventLoop();

    /**
     * Executes a batch of operations. The returned future may complete on any thread, after {@code deadline}, or never.
     *
     * @param sentAt this instance's estimate of the store's current time. A store may skip the batch if {@code sentAt}
     *     is far ahead of its own clock.
     */
    CompletableFuture<Reply> executeCas(List<CasRequest> casRequests, Instant sentAt, Instant deadline);

    /** Returns the part of {@code value} that a later CAS needs as {@link CasRequest#expected}. */
    default byte[] getVersion(byte[] value) {
        return value;
    }

    /** An instance's rank among the registered instances, and whether its heartbeat has just registered it. */
    record MembershipSnapshot(int rank, int instanceCount, boolean joined) {}

    /**
     * Registers {@code instanceId} with the store's native mechanism. Returns null if the store has no such mechanism,
     * in which case the caller registers the instance by compare-and-swap.
     */
    default @Nullable CompletableFuture<MembershipSnapshot> sendHeartbeat(
            String key, String instanceId, long ttlMillis) {
        return null;
    }

    /**
     * Returns whether keys may be on different servers, so that a batch must contain only one key. The result can
     * change at runtime.
     */
    default boolean isSharded() {
        return false;
    }

    /** Returns the maximum number of full batches to have in flight concurrently. */
    default int getMaxBatches() {
        return 4;
    }

    /**
     * Returns the address of the server that holds {@code key}, so that outages are tracked per server. Returns an
     * empty string if the store has only one server.
     */
    default String getShard(String key) {
        return "";
    }

    /** Returns the store's address for logs and the status, or null if the address is unknown. */
    default @Nullable String getAddress() {
        return null;
    }

    /** The reason why a key has lost state that it previously had. */
    enum LossCause {
        /** The store shows no sign of a loss, or the key was deleted on purpose. */
        NONE,
        EVICTION,
        /** The server restarted, failed over or was flushed. */
        DATA_LOSS
    }

    /**
     * Determines why {@code key} has lost the state that it had at {@code observedAt}.
     *
     * @param longWindow if true, the result never comes from a cache, and a flush of the store counts as data loss
     */
    default CompletableFuture<LossCause> findLossCause(String key, Instant observedAt, boolean longWindow) {
        return completedFuture(LossCause.NONE);
    }

    /** Returns how many times the server was seen to restart, fail over or be flushed. */
    default long getPossibleDataLossCount() {
        return 0;
    }

    /**
     * Returns whether the store itself implements {@link CasRequest#priorityMicros}. If not, the instances coordinate
     * CAS priority among themselves.
     */
    default boolean arbitratesContention() {
        return false;
    }

    /**
     * Returns whether {@code failure} means that the store rejects this instance's credentials or writes, so that no
     * retry can succeed.
     */
    default boolean isRejection(Throwable failure) {
        return false;
    }

    /** Returns whether the store has recently evicted keys to free memory. */
    default boolean isEvicting() {
        return false;
    }

    /** Opens a new connection. The returned future completes within the driver's own connection timeout. */
    default CompletableFuture<Void> connect() {
        return Futures.COMPLETED;
    }

    /** Runs the driver's periodic health checks. The watchdog calls this method twice per second. */
    default void runPeriodicChecks() {}

    /** Closes every connection, and opens no new connection until {@link #connect} is called. This method blocks. */
    default void disconnect() {}

    @Override
    void close();
}
