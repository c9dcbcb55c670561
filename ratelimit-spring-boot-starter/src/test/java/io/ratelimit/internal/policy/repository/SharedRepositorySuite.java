package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.policy.PolicyHistory;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.test.system.CapturedOutput;

/** The tests for a policy repository that several instances share. */
abstract class SharedRepositorySuite<B extends RepositoryBackend.SharedBackend> extends RepositorySuite<B> {
    @Test
    void changePropagatesToOtherInstanceAndPersistsAcrossRestart() {
        PolicyTestInstance firstApp = backend.startInstance();
        PolicyTestInstance secondApp = backend.startInstance();
        firstApp.getPolicyService()
                .deletePolicy(
                        PolicyTestInstance.ADMIN,
                        firstApp.createPolicy("imports", 1).getId());
        List<Policy> createdPolicies =
                List.of(firstApp.createPolicy("api", 7, "userId", "zoë \"z\""), firstApp.createPolicy("exports", 3));
        await().until(() -> secondApp
                        .getPolicyService()
                        .getRegistry()
                        .streamPoliciesForLimit("exports")
                        .count()
                == 1);

        backend.stopInstances();
        PolicyTestInstance restartedApp = backend.startInstance();

        assertThat(restartedApp.getEffectiveLimit("api", "user:zoë \"z\"")).isEqualTo(7);
        assertThat(restartedApp.getEffectiveLimit("exports", "anyone")).isEqualTo(3);
        assertThat(restartedApp.refreshAndListPolicies()).containsExactlyInAnyOrderElementsOf(createdPolicies);
    }

    @Test
    void concurrentWritersLoseNoChanges() {
        PolicyTestInstance firstApp = backend.startInstance();
        PolicyTestInstance secondApp = backend.startInstance();
        BiConsumer<PolicyTestInstance, String> writePolicies =
                (app, field) -> IntStream.rangeClosed(1, 15).forEach(i -> {
                    app.createPolicy("api", i, "userId", field + i);
                    app.overrideField("api", field, i);
                });

        CompletableFuture<Void> concurrentWriter = CompletableFuture.runAsync(
                () -> writePolicies.accept(firstApp, "limit"), task -> new Thread(task).start());
        writePolicies.accept(secondApp, "burst");
        concurrentWriter.join();

        assertThat(firstApp.refreshAndListPolicies()).hasSize(31).isEqualTo(secondApp.refreshAndListPolicies());
        assertThat(firstApp.getPolicyService().getRegistry().findPoliciesInScope("api", PolicyScope.ALL_CALLERS))
                .extracting(Policy::quotaPatch)
                .containsExactly(new QuotaOverride.QuotaPatch(15L, null, 15L, null));
    }

    @Test
    void idempotencyKeyDeduplicatesWritesAcrossInstancesForFiveMinutes() {
        PolicyTestInstance firstApp = backend.startInstance();
        PolicyTestInstance secondApp = backend.startInstance();
        Actor idempotentActor = Actor.of("admin", CallContext.NONE, new Actor.IdempotencyKey("key", "request"));
        Actor conflictingActor = Actor.of("admin", CallContext.NONE, new Actor.IdempotencyKey("key", "another"));

        CompletableFuture<Policy> concurrentCreate =
                CompletableFuture.supplyAsync(() -> firstApp.createPolicy(idempotentActor, "exports", 3));
        Policy createdPolicy = secondApp.createPolicy(idempotentActor, "exports", 3);

        assertThat(concurrentCreate.join()).isEqualTo(createdPolicy);
        assertThatThrownBy(() -> secondApp.createPolicy(conflictingActor, "imports", 3))
                .hasMessageContaining("X-Idempotency-Key");
        assertThat(firstApp.refreshAndListPolicies()).containsExactly(createdPolicy);
        backend.clock.advanceTime(Duration.ofMinutes(5));
        assertThat(firstApp.createPolicy(conflictingActor, "imports", 3).limitName())
                .isEqualTo("imports");
    }

    @Test
    void policiesStayEffectiveDuringOutageAndWriteReturns503() {
        PolicyTestInstance app = backend.startInstance();
        Policy policy = app.createPolicy("api", 7);

        backend.startOutage();

        assertThatThrownBy(() -> app.createPolicy("exports", 3))
                .isInstanceOfSatisfying(
                        ManagementException.class,
                        e -> assertThat(ManagementException.toHttpError(e)
                                        .status()
                                        .value())
                                .isEqualTo(503));
        assertThat(app.getPolicyService().getStatus().reachable()).isFalse();
        assertThat(app.getEffectiveLimit("api", "anyone")).isEqualTo(7);

        backend.endOutage();
        await().atMost(Duration.ofSeconds(30))
                .until(() -> app.getPolicyService().getStatus().reachable());
        Policy laterPolicy = app.createPolicy("exports", 3);
        backend.stopInstances();
        assertThat(backend.startInstance().refreshAndListPolicies()).containsExactlyInAnyOrder(policy, laterPolicy);
    }

    @Test
    void expiredEntriesAreDeleted() {
        Repository repository = backend.openRepository();
        PolicyTestInstance app = backend.startInstance();
        app.createPolicy(
                Actor.of("admin", CallContext.NONE, new Actor.IdempotencyKey("key", "request")),
                "exports",
                3,
                "ttl",
                "1h");
        app.overrideField("exports", "limit", 9);
        Policy permanentPolicy = app.createPolicy("api", 7);

        backend.clock.advanceTime(Duration.ofHours(1));
        assertThat(app.refreshAndListPolicies()).containsExactly(permanentPolicy);
        app.getPolicyService().refreshPolicies();
        assertThat(readNonHistoryEntries(repository))
                .extracting(Entry::kind)
                .containsExactly(Entry.Kind.POLICY, Entry.Kind.DELETED, Entry.Kind.DELETED);

        backend.clock.advanceTime(Duration.ofDays(30));
        app.getPolicyService().refreshPolicies();
        assertThat(readAllEntries(repository)).extracting(Entry::id).containsExactly(permanentPolicy.getId());
    }

    @Test
    void expiredOverrideIsPurgedAfterOneMinuteAndNotRestoredByStaleInstance() {
        Repository repository = backend.openRepository();
        PolicyTestInstance app = backend.startInstance();
        PolicyTestInstance pausedApp = backend.startInstance();
        app.createPolicy("api", 7, "userId", "alice", "ttl", "1h");
        assertThat(pausedApp.refreshAndListPolicies()).hasSize(1);
        pausedApp.getPolicyService().pausePolling();

        backend.clock.advanceTime(Duration.ofHours(1));
        assertThat(app.refreshAndListPolicies()).isEmpty();
        assertThat(readNonHistoryEntries(repository)).extracting(Entry::kind).containsExactly(Entry.Kind.DELETED);
        backend.clock.advanceTime(Duration.ofMinutes(1));
        app.getPolicyService().refreshPolicies();
        assertThat(readNonHistoryEntries(repository)).isEmpty();

        long revision = app.getPolicyService().getStatus().revision();
        assertThat(pausedApp.refreshAndListPolicies()).isEmpty();
        assertThat(repository.readPageAfter(0).head()).isEqualTo(new Repository.Head(revision, 0));
    }

    @Test
    void expiredTombstonesAreNotPurgedUntilRestoreCompletes() {
        Repository repository = backend.openRepository();
        PolicyTestInstance app = backend.startInstance();
        app.createPolicy("api", 7, "userId", "alice", "ttl", "1h");
        backend.clock.advanceTime(Duration.ofHours(1));
        app.getPolicyService().refreshPolicies();
        List<Entry> tombstones = readNonHistoryEntries(repository);
        backend.clock.advanceTime(Duration.ofHours(1));
        app.getPolicyService().refreshPolicies();

        writeEntries(createReplica(repository), tombstones);
        app.getPolicyService().refreshPolicies();
        assertThat(readNonHistoryEntries(repository)).hasSize(1);
        backend.clock.advanceTime(Duration.ofMinutes(1));
        app.getPolicyService().refreshPolicies();
        assertThat(readNonHistoryEntries(repository)).isEmpty();
    }

    @Test
    void earlierVersionIsNotRestoredAfterLatestVersionExpires() {
        PolicyTestInstance app = backend.startInstance();
        PolicyTestInstance pausedApp = backend.startInstance();
        Policy permanentPolicy = app.createPolicy("api", 7, "userId", "alice");
        Policy deletedPolicy = app.createPolicy("api", 7, "userId", "bob", "ttl", "1d");
        assertThat(pausedApp.refreshAndListPolicies()).hasSize(2);
        pausedApp.getPolicyService().pausePolling();
        PolicyInput shortTtlInput =
                PolicyInput.of(Map.of("limit", "9", "windowSeconds", "60", "userId", "alice", "ttl", "1h"));
        app.getPolicyService()
                .replacePolicy(
                        PolicyTestInstance.ADMIN,
                        permanentPolicy.getId(),
                        policyFactory -> policyFactory.createPolicy(new ConfigValue("api", "resource"), shortTtlInput));
        app.getPolicyService().deletePolicy(PolicyTestInstance.ADMIN, deletedPolicy.getId());
        for (int hour = 0; hour < 3; hour++) {
            backend.clock.advanceTime(Duration.ofHours(1));
            app.getPolicyService().refreshPolicies();
        }

        backend.deleteAllData();
        pausedApp.getPolicyService().refreshPolicies();

        assertThat(app.refreshAndListPolicies()).isEmpty();
        assertThat(pausedApp.refreshAndListPolicies()).isEmpty();
    }

    @Test
    void unreadableEntriesAreSkippedAndStoredTextIsNotEvaluated(CapturedOutput log) {
        String expression = "T(java.lang.System).setProperty('ratelimit.evaluated', 'yes')";
        backend.storeUnknownKind();
        writeEntries(
                createReplica(backend.openRepository()),
                List.of(
                        new Entry("text", Entry.Kind.POLICY, 1, "not JSON"),
                        createPolicyEntry("key", "\"limit\": 1, \"keyType\": \"" + expression + "\""),
                        createPolicyEntry(
                                "header", "\"limit\": 1, \"keyType\": \"header:a') + " + expression + " + ('\""),
                        createPolicyEntry("number", "\"limit\": \"#{" + expression + "}\", \"keyType\": \"ip\""),
                        createPolicyEntry(
                                "placeholder", "\"limit\": \"${ratelimit.limits.api.limit}\", \"keyType\": \"ip\""),
                        createPolicyEntry(
                                "far", "\"limit\": 1, \"keyType\": \"ip\", \"expiresAt\": \"+999999-01-01T00:00:00Z\""),
                        createPolicyEntry(
                                "extra", "\"limit\": 4, \"keyType\": \"ip\", \"condition\": \"" + expression + "\"")));

        PolicyTestInstance app = backend.startInstance();
        app.createPolicy("api", 7);

        assertThat(app.refreshAndListPolicies())
                .extracting(Policy::limitName)
                .containsExactlyInAnyOrder("extra", "api");
        assertThat(app.getBean(RateLimiter.class).tryAcquire("extra", "anyone").remaining())
                .isEqualTo(3);
        assertThat(System.getProperty("ratelimit.evaluated")).isNull();
        assertThat(log.getAll()).contains("skipped: revision=1", "skipped: id=\"text\"", "skipped: id=\"header\"");
    }

    private static Entry createPolicyEntry(String name, String jsonMembers) {
        return new Entry(name, Entry.Kind.POLICY, 1, """
                {"id": "%s", "limitName": "%s", "window": "1h", "createdAt": "2027-01-01T00:00:00Z", \
                "updatedAt": "2027-01-01T00:00:00Z", "updatedBy": "admin", %s}""".formatted(name, name, jsonMembers));
    }

    /** Stores entries in the first release's format. Never regenerate them: every later release must read them. */
    abstract void storeFirstFormat() throws IOException;

    @Test
    void readsFirstStoredFormatWithoutRepair() throws IOException {
        storeFirstFormat();

        PolicyTestInstance app = backend.startInstance();

        assertThat(app.refreshAndListPolicies()).hasSize(4);
        assertThat(app.getPolicyService().getStatus().revision()).isEqualTo(7);
        assertThat(app.getEffectiveLimit("api", "anyone")).isEqualTo(5);
        assertThat(app.getEffectiveLimit("api", "user:alice")).isEqualTo(7);
        assertThat(app.getEffectiveLimit("api", "user:bob")).isEqualTo(9);
        assertThat(app.getEffectiveLimit("exports", "anyone")).isEqualTo(3);
        assertThat(app.createPolicy(
                        Actor.of("admin", CallContext.NONE, new Actor.IdempotencyKey("key", "request")), "exports", 3))
                .isIn(app.refreshAndListPolicies());
    }

    @Test
    void historyPersistsAcrossRestartAndSupportsUndoOnAnotherInstance() {
        PolicyTestInstance app = backend.startInstance();
        app.getPolicyService()
                .deletePolicy(
                        PolicyTestInstance.ADMIN.withReason("a slip"),
                        app.createPolicy("api", 7).getId());
        backend.stopInstances();

        PolicyTestInstance nextApp = backend.startInstance();
        PolicyHistory history = nextApp.getPolicyService().getHistory();
        PolicyHistory.View latestChange =
                history.streamChanges("api", Policy::toView).findFirst().orElseThrow();
        assertThat(latestChange.reason()).isEqualTo("a slip");
        history.undoChange(PolicyTestInstance.ADMIN, latestChange.id(), null, _ -> {});
        assertThat(backend.startInstance().getEffectiveLimit("api", "anyone")).isEqualTo(7);
    }

    @Test
    void undoOfChangeWithMaximumLengthIsStored() {
        PolicyTestInstance app = backend.startInstance();
        Actor actor = PolicyTestInstance.ADMIN.withReason("\"".repeat(200));
        List<PolicyScope> scopes = IntStream.range(0, 10)
                .mapToObj(i -> app.createPolicy(actor, "api", 7, "userId", "\"".repeat(150) + i)
                        .scope())
                .toList();
        app.getPolicyService().deletePoliciesInScopes(PolicyTestInstance.ADMIN, "api", scopes, false);
        PolicyHistory history = app.getPolicyService().getHistory();
        PolicyHistory.View deletion =
                history.streamChanges("api", Policy::toView).findFirst().orElseThrow();
        assertThat(deletion.omitted()).isPositive();

        history.undoChange(new Actor("\"".repeat(200), "", "", null, actor.reason()), deletion.id(), null, _ -> {});

        assertThat(app.getPolicyService().getRegistry().streamPoliciesAfter(""))
                .hasSize(deletion.before().size());
    }

    private static List<Entry> readNonHistoryEntries(Repository repository) {
        return readAllEntries(repository).stream()
                .filter(entry -> !entry.id().startsWith("change-"))
                .toList();
    }
}
