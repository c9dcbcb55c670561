package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.algorithm.AcquireDelta;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.CasMatch;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import io.swagger.v3.oas.models.Operation;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;

/**
 * Stores buckets in Redis, and runs each batch as one Lua script. Supports every hint of a
 * {@link StoreDriver.CasRequest}. A batch that is passed to {@link #execute} has no hints.
 */
public final class RedisStore implements RateLimitStore, StoreDriver {
    private static final Script CAS_SCRIPT = new Script(RedisStore.class, "swap.lua");
    private static final Script MEMBERSHIP_SCRIPT = new Script(RedisStore.class, "membership.lua");
    private static final List<CasStatus> STATUS_BY_CODE = List.of(
            CasStatus.APPLIED,
            CasStatus.NOT_APPLIED,
            CasStatus.PRIORITY_DENIED,
            CasStatus.REPLACED,
            CasStatus.DELTA_APPENDED);
    /**
     * Matches the errors for invalid credentials, missing permissions, an invalid database index, and a cluster that is
     * accessed without cluster configuration.
     */
    private static final Pattern REJECTION_PATTERN = Pattern.compile("\\b(WRONGPASS|NOAUTH|NOPERM|DENIED|MOVED)\\b"
            + "|ERR (invalid password|AUTH|Client sent AUTH|unknown command|DB index|SELECT is not allowed)"
            + "|The user executing the script can't|ACL failure");

    private static final byte[] EMPTY_BYTES = {};
    private static final CasResult APPLIED_RESULT = new CasResult(CasStatus.APPLIED, null);

    /**
     * The maximum time by which a batch's {@code sentAt} may be ahead of the Redis clock. A batch that is further ahead
     * was computed before that clock was set back, and is not applied.
     */
    private static final Duration MAX_CLOCK_SKEW = Duration.ofSeconds(1);

    private final ScriptClient client;
    private final TopologyProbe topologyProbe;
    private final EvictionMonitor evictionMonitor;

    RedisStore(ScriptClient client, RemoteStoreOptions options) {
        this.client = client;
        topologyProbe = new TopologyProbe(client, this, options.keyPrefix());
        evictionMonitor = new EvictionMonitor(client, options.keyPrefix());
    }

    @Override
    public CompletionStage<RateLimitStore.Reply> execute(Batch batch) {
        List<CasRequest> casRequests =
                batch.operations().stream().map(CasRequest::createWithoutHints).toList();
        return client.runWithTimeout(() -> executeCas(casRequests, Instant.EPOCH, batch.deadline()))
                .thenApply(reply -> new RateLimitStore.Reply(
                        reply.time(),
                        IntStream.range(0, reply.results().size())
                                .mapToObj(i -> toStoreResult(
                                        casRequests.get(i).operation(),
                                        reply.results().get(i)))
                                .toList()));
    }

    private static Result toStoreResult(Operation operation, CasResult casResult) {
        return casResult.status() == CasStatus.NOT_APPLIED || operation instanceof Read
                ? new Result(false, casResult.currentValue())
                : new Result(true, operation instanceof CompareAndSet compareAndSet ? compareAndSet.value() : null);
    }

    @Override
    public CompletableFuture<StoreDriver.Reply> executeCas(
            List<CasRequest> casRequests, Instant sentAt, Instant deadline) {
        evictionMonitor.recordDeletions(casRequests);
        byte[][] keys = new byte[casRequests.size()][];
        byte[][] arguments = new byte[1 + 3 * casRequests.size()][];
        arguments[0] = ByteBuffer.allocate(16)
                .putLong(toEpochMicros(sentAt.minus(MAX_CLOCK_SKEW)))
                .putLong(toEpochMicros(deadline))
                .array();
        for (int i = 0; i < keys.length; i++) {
            Operation operation = casRequests.get(i).operation();
            keys[i] = toBytes(operation.key());
            arguments[3 * i + 1] = encodeCasParameters(casRequests.get(i));
            arguments[3 * i + 2] =
                    operation instanceof CompareAndSet compareAndSet ? compareAndSet.value() : EMPTY_BYTES;
            arguments[3 * i + 3] = operation instanceof CompareAndSet compareAndSet
                    ? toBytes(Long.toString(compareAndSet.lifetime().toMillis()))
                    : operation instanceof Delete ? toBytes("0") : EMPTY_BYTES;
        }
        return client.runScript(CAS_SCRIPT, keys, arguments).handle((reply, failure) -> {
            if (failure != null) {
                throw translateFailure(failure);
            }
            CasResult[] results = new CasResult[reply.size() == 2 ? 0 : keys.length];
            Arrays.fill(results, APPLIED_RESULT);
            for (int i = 1; i + 2 < reply.size(); i += 3) {
                byte[] currentValue = reply.get(i + 2) instanceof byte[] value ? value : null;
                results[readInt(reply, i) - 1] = new CasResult(STATUS_BY_CODE.get(readInt(reply, i + 1)), currentValue);
            }
            return new StoreDriver.Reply(Ticker.instant((Long) reply.get(0) * 1000), Arrays.asList(results));
        });
    }

    /**
     * Translates a script failure. A {@code CROSSSLOT} error means that the server is now sharded, so it becomes a
     * transient failure and the keys are retried in separate script calls.
     */
    private RuntimeException translateFailure(Throwable failure) {
        if (!String.valueOf(NestedExceptionUtils.getMostSpecificCause(failure).getMessage())
                .contains("CROSSSLOT")) {
            return new CompletionException(Futures.unwrapCause(failure));
        }
        topologyProbe.markSharded();
        return new TransientStoreException(new NotAppliedException(failure));
    }

    private static long toEpochMicros(Instant time) {
        return time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
    }

    private static byte[] encodeCasParameters(CasRequest casRequest) {
        byte[] expected = requireNonNullElse(casRequest.expected(), EMPTY_BYTES);
        AcquireDelta acquireDelta = casRequest.delta();
        byte[] logEntryReplacement = acquireDelta == null ? EMPTY_BYTES : acquireDelta.logEntryReplacement();
        ByteBuffer buffer = ByteBuffer.allocate(52 + expected.length + logEntryReplacement.length)
                .putLong(encodeMatch(casRequest.match()))
                .putLong(casRequest.contentionStartMicros())
                .putLong(casRequest.priorityMicros());
        if (acquireDelta != null) {
            buffer.putLong(acquireDelta.acquiredAt())
                    .putInt(acquireDelta.cost())
                    .putLong(acquireDelta.delayNanos())
                    .putLong(acquireDelta.isolatedFullAt());
        }
        return buffer.put(52, expected)
                .put(52 + expected.length, logEntryReplacement)
                .array();
    }

    /** Encodes {@code match} for {@code swap.lua}, as a positive timestamp or as a code that is 0 or negative. */
    private static long encodeMatch(CasMatch match) {
        return switch (match) {
            case CasMatch.SameVersionOrFull(long time) -> time;
            case CasMatch.SameVersion _ -> 0;
            case CasMatch.SameBytes _ -> -1;
            case CasMatch.Absent _ -> -2;
        };
    }

    @Override
    public byte[] getVersion(byte[] value) {
        return BucketFormat.getVersionStamp(value);
    }

    @Override
    public CompletableFuture<StoreDriver.MembershipSnapshot> sendHeartbeat(
            String key, String instanceId, long ttlMillis) {
        return client.runScript(MEMBERSHIP_SCRIPT, key, List.of(instanceId, Long.toString(ttlMillis)))
                .thenApply(reply -> new StoreDriver.MembershipSnapshot(
                        readInt(reply, 0), readInt(reply, 1), readInt(reply, 2) == 1));
    }

    /** Runs {@code script} on the store's connection and blocks until the reply arrives. Throws if Redis fails. */
    public List<Object> runScript(Script script, String key, List<String> arguments) {
        return Futures.joinInterruptibly(client.runWithTimeout(() -> client.runScript(script, key, arguments)));
    }

    private static byte[] toBytes(String text) {
        return text.getBytes(UTF_8);
    }

    private static int readInt(List<Object> reply, int index) {
        return ((Long) reply.get(index)).intValue();
    }

    @Override
    public String getType() {
        return "redis";
    }

    @Override
    public StoreEventLoop getEventLoop() {
        return client.getEventLoop();
    }

    @Override
    public boolean isSharded() {
        return !topologyProbe.isSingleNode();
    }

    @Override
    public String getShard(String key) {
        return client.getShardAddress(key);
    }

    @Override
    public @Nullable String getAddress() {
        return client.getAddress();
    }

    @Override
    public CompletableFuture<LossCause> findLossCause(String key, Instant lastObservedAt, boolean longWindow) {
        return evictionMonitor.findLossCause(key, lastObservedAt, longWindow);
    }

    @Override
    public long getPossibleDataLossCount() {
        return evictionMonitor.getPossibleLossCount();
    }

    @Override
    public boolean arbitratesContention() {
        return true;
    }

    @Override
    public boolean isRejection(Throwable failure) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .anyMatch(cause -> REJECTION_PATTERN
                        .matcher(String.valueOf(cause.getMessage()))
                        .find());
    }

    @Override
    public boolean isEvicting() {
        return evictionMonitor.isEvicting();
    }

    /** Returns the server's {@code maxmemory-policy}, or an empty string if the server does not report it. */
    public String getEvictionPolicy() {
        return evictionMonitor.getEvictionPolicy();
    }

    @Override
    public CompletableFuture<Void> connect() {
        return client.connect()
                .thenCompose(ignored -> client.runWithTimeout(() ->
                                CompletableFuture.allOf(topologyProbe.refreshTopology(), evictionMonitor.pollServers()))
                        .exceptionally(failure -> null));
    }

    @Override
    public void runPeriodicChecks() {
        client.monitorPrimary();
        topologyProbe.refreshTopology();
        evictionMonitor.pollServers();
    }

    @Override
    public void disconnect() {
        client.disconnect();
    }

    @Override
    public void close() {
        topologyProbe.close();
        client.close();
    }
}
