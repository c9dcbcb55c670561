package io.ratelimit.internal.policy.sync;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.BucketReset;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.internal.policy.replication.Replica;
import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Repository;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Synchronizes the effective policies with the repository, and serializes writes to the repository. Rate limit checks
 * never wait for this class.
 */
public final class PolicySynchronizer implements AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(PolicySynchronizer.class);
    private static final long LOCK_TIMEOUT_SECONDS = 10;
    private static final int MAX_WRITE_ATTEMPTS = 200;

    /** The policies that one write saves and deletes. {@code responsePolicy} is returned to the operator. */
    public record ChangeSet(Policy responsePolicy, List<Policy> savedPolicies, List<Policy> deletedPolicies) {}

    private final Repository repository;
    private final Replica replica;
    private final PolicyRegistry registry;
    private final LimitRegistry limits;
    private final Ticker ticker;
    private final ReentrantLock lock = new ReentrantLock(true);
    private final Poller poller = new Poller(this::pollRepository);
    private final ExpiredPolicyCleaner cleaner;
    private final RepositoryHealth health;

    public PolicySynchronizer(Repository repository, PolicyRegistry registry, LimitRegistry limits, Ticker ticker) {
        this.repository = repository;
        this.registry = registry;
        this.limits = limits;
        this.ticker = ticker;
        replica = new Replica(
                repository,
                registry.getEntryIndex(),
                new RetentionResolver(repository.isShared())::resolveRetention,
                this::getCurrentTimeMillis,
                registry::applyEntryChanges);
        cleaner = new ExpiredPolicyCleaner(repository, replica, registry, this::getCurrentTimeMillis);
        health = new RepositoryHealth(repository.getType(), ticker);
    }

    /**
     * Loads the policies and starts polling. An unreachable repository does not prevent startup, but a misconfigured
     * repository causes an {@link InvalidLimitException}.
     */
    public void start() {
        lock.lock();
        try {
            replica.syncWithRepository();
        } catch (InvalidLimitException e) {
            throw e;
        } catch (RuntimeException e) {
            recordFailure(e);
        } finally {
            releaseLock();
        }
        poller.start();
    }

    public void pausePolling() {
        poller.pause();
        health.logStatusIfChanged();
    }

    public void resumePolling() {
        poller.resume();
    }

    public RepositoryStatus getStatus() {
        return new RepositoryStatus(
                repository.getType(), health.isReachable(), replica.getRevision(), registry.getPolicyCount());
    }

    /** Applies new repository entries, and runs one cleanup step. Returns whether more cleanup work is pending. */
    public boolean pollRepository() {
        try {
            acquireLock();
        } catch (ManagementException e) {
            log.trace("Skipped a policy poll, because the write lock was not acquired", e);
            return false;
        }
        try {
            registry.deactivateExpiredPolicies();
            boolean hasMoreWork = replica.syncWithRepository() && registry.isEnabled() && cleaner.runCleanup();
            health.recordSuccess();
            return hasMoreWork;
        } catch (RuntimeException e) {
            recordFailure(e);
            return false;
        } finally {
            releaseLock();
        }
    }

    /** Runs {@code action} under the policy write lock, so that no poll or write runs concurrently. */
    public void runWithLock(Runnable action) {
        lock.lock();
        try {
            action.run();
        } finally {
            lock.unlock();
        }
    }

    /**
     * Returns {@code deletedPolicies}, together with all other policies of each run-time limit that would lose its last
     * definition. If those overrides were kept, they would apply again when the limit's name is reused.
     */
    public List<Policy> collectWithDependents(List<Policy> deletedPolicies) {
        Set<Policy> policiesToDelete = new LinkedHashSet<>(deletedPolicies);
        deletedPolicies.stream()
                .filter(policy -> policy.definition() != null)
                .map(Policy::limitName)
                .distinct()
                .filter(limitName -> registry.streamDefiningPolicies(limitName).allMatch(policiesToDelete::contains)
                        && !limits.isDeclared(limitName))
                .toList()
                .forEach(limitName -> registry.streamPoliciesForLimit(limitName).forEach(policiesToDelete::add));
        return List.copyOf(policiesToDelete);
    }

    /**
     * Computes a change set from the latest policies and writes it. If a concurrent write commits first, calls
     * {@code changeSetSupplier} again and retries.
     */
    public Policy writeChangeSet(Actor actor, Supplier<ChangeSet> changeSetSupplier) {
        return retryWrite(() -> {
            registry.deactivateExpiredPolicies();
            Policy cachedResponse = findCachedResponse(actor.idempotencyKey());
            if (cachedResponse != null) {
                return cachedResponse;
            }
            ChangeSet changeSet = changeSetSupplier.get();
            return callRepository(() -> replica.writeEntries(buildEntries(changeSet, actor)))
                    ? changeSet.responsePolicy()
                    : null;
        });
    }

    public void recordReset(Actor actor, BucketReset reset) {
        retryWrite(() -> {
            Entry entry = registry.getChangeLog()
                    .createResetEntry(replica, actor, Instant.ofEpochMilli(getCurrentTimeMillis()), reset);
            return callRepository(() -> replica.writeEntries(List.of(entry))) ? entry : null;
        });
    }

    /**
     * Synchronizes the replica and runs {@code attempt}, up to {@link #MAX_WRITE_ATTEMPTS} times. {@code attempt} must
     * return null if a concurrent write committed first.
     */
    private <T> T retryWrite(Supplier<@Nullable T> attempt) {
        acquireLock();
        try {
            for (int attemptCount = 0; attemptCount < MAX_WRITE_ATTEMPTS; attemptCount++) {
                T result = callRepository(replica::syncWithRepository) ? attempt.get() : null;
                if (result != null) {
                    return result;
                }
                LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(5_000_000));
            }
            throw createUnavailableException("is overloaded");
        } finally {
            releaseLock();
        }
    }

    /**
     * Releases the lock, and logs the repository's status. Only the final status of a locked operation is logged, so a
     * repository that accepts reads but rejects writes is not logged as alternately reachable and unreachable.
     */
    private void releaseLock() {
        lock.unlock();
        health.logStatusThrottled();
    }

    private void acquireLock() {
        try {
            // During an outage, the poller holds the lock until each read times out. Use a short lock timeout then, so
            // that a write fails quickly.
            if (!lock.tryLock(health.isReachable() ? LOCK_TIMEOUT_SECONDS : 1, TimeUnit.SECONDS)) {
                throw createUnavailableException("does not answer");
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw createUnavailableException("was not updated, because the wait for the write lock was interrupted");
        }
    }

    /** Finds a receipt by its scoped id, or by its unscoped id, which is the form that version 0.2.0 stores. */
    private @Nullable Entry findReceipt(String id) {
        Entry scopedReceipt = replica.findEntry(registry.toScopedId(id));
        return scopedReceipt != null ? scopedReceipt : replica.findEntry(id);
    }

    private @Nullable Policy findCachedResponse(Actor.@Nullable IdempotencyKey idempotencyKey) {
        Entry receipt = idempotencyKey == null ? null : findReceipt(idempotencyKey.id());
        if (idempotencyKey == null || receipt == null || receipt.isExpired(getCurrentTimeMillis())) {
            return null;
        }
        if (!idempotencyKey.requestHash().equals(StoredPolicy.of(receipt.body()).request())) {
            throw new ManagementException(
                    ManagementException.Reason.CONFLICT,
                    "X-Idempotency-Key",
                    "X-Idempotency-Key was used for another request. Use a new one.");
        }
        return StoredPolicy.deserializePolicy(receipt.body(), limits);
    }

    private List<Entry> buildEntries(ChangeSet changeSet, Actor actor) {
        List<Entry> entries = new ArrayList<>();
        for (Policy savedPolicy : changeSet.savedPolicies()) {
            entries.add(replica.createNextVersion(
                    savedPolicy.getId(), Entry.Kind.POLICY, StoredPolicy.serializePolicy(savedPolicy, null, null)));
        }
        for (Policy deletedPolicy : changeSet.deletedPolicies()) {
            entries.add(replica.createNextVersion(
                    deletedPolicy.getId(),
                    Entry.Kind.DELETED,
                    StoredPolicy.serializePolicy(deletedPolicy, actor.user(), null)));
        }
        List<Policy> previousPolicies = Stream.concat(
                        changeSet.savedPolicies().stream()
                                .map(savedPolicy -> registry.findPolicy(savedPolicy.getId()))
                                .filter(Objects::nonNull),
                        changeSet.deletedPolicies().stream())
                .toList();
        entries.add(registry.getChangeLog()
                .createChangeEntry(
                        replica,
                        actor,
                        Instant.ofEpochMilli(getCurrentTimeMillis()),
                        previousPolicies,
                        changeSet.savedPolicies()));
        Actor.IdempotencyKey idempotencyKey = actor.idempotencyKey();
        if (idempotencyKey != null) {
            entries.add(replica.createNextVersion(
                    registry.toScopedId(idempotencyKey.id()),
                    Entry.Kind.RECEIPT,
                    StoredPolicy.serializePolicy(changeSet.responsePolicy(), null, idempotencyKey.requestHash())));
        }
        return entries;
    }

    private boolean callRepository(BooleanSupplier operation) {
        try {
            boolean succeeded = operation.getAsBoolean();
            health.recordSuccess();
            return succeeded;
        } catch (RuntimeException e) {
            recordFailure(e);
            throw createUnavailableException("cannot be reached");
        }
    }

    /**
     * Records a repository failure. A failure on an interrupted thread, for example at shutdown, is ignored, because it
     * does not indicate an outage.
     */
    private void recordFailure(RuntimeException cause) {
        if (!Thread.currentThread().isInterrupted()) {
            health.recordFailure(cause);
        }
    }

    private ManagementException createUnavailableException(String reason) {
        return new ManagementException(
                ManagementException.Reason.REPOSITORY_UNAVAILABLE,
                null,
                "The " + repository.getType() + " repository " + reason + ". Try again.");
    }

    private long getCurrentTimeMillis() {
        return ticker.now() / 1_000_000;
    }

    @Override
    public void close() {
        poller.close();
        health.logStatusIfChanged();
        repository.close();
    }
}
