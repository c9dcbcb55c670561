package io.ratelimit.internal.store.remote;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.algorithm.BucketWriter;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketOutcome.Unavailable;
import io.ratelimit.internal.model.ThresholdCrossing;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests single scenarios of a limit with a tolerance, in simulated time. */
class ToleranceTest {
    private static final long MILLISECOND_NANOS = SimulatedTime.MILLISECOND_NANOS;
    private static final long WRITE_DEADLINE_NANOS = 50 * MILLISECOND_NANOS;

    private SimulatedCluster cluster;

    @AfterEach
    void closeCluster() {
        cluster.close();
    }

    /** Starts instances under a limit of 1,000 with a tolerance of 100 permits. */
    private void startCluster(int instanceCount, long maxKeys, Algorithm algorithm, String window) {
        cluster = new SimulatedCluster(
                new Random(1), maxKeys, algorithm, "limit=1000", "window=" + window, "tolerance=10%");
        cluster.addInstances(instanceCount);
        cluster.time.runFor(2000 * MILLISECOND_NANOS);
    }

    private void startCluster(int instanceCount) {
        startCluster(instanceCount, 1000, Algorithm.FIXED_WINDOW, "1d");
    }

    private void startCluster(int instanceCount, long monthlyLimit) {
        cluster = new SimulatedCluster(
                new Random(1), 1000, Algorithm.FIXED_WINDOW, "limit=" + monthlyLimit, "window=month", "tolerance=10%");
        cluster.addInstances(instanceCount);
        cluster.time.runFor(8000 * MILLISECOND_NANOS);
    }

    private CompletableFuture<LimitResult> acquirePermits(int instanceIndex, String key, long cost) {
        return cluster.sendRequest(instanceIndex, cluster.createRequest(instanceIndex, key, cost));
    }

    private LimitResult acquireLocally(int instanceIndex, String key, long cost) {
        CompletableFuture<LimitResult> resultFuture = acquirePermits(instanceIndex, key, cost);
        assertThat(resultFuture).isCompletedWithValueMatching(LimitResult::isAllowed);
        return resultFuture.join();
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, 1d", "FIXED_WINDOW, 1d", "SLIDING_WINDOW, 1d", "FIXED_WINDOW, month"})
    void newKeysAreDecidedLocallyAndWrittenInOneBatch(Algorithm algorithm, String window) {
        startCluster(2, 1000, algorithm, window);
        for (int i = 0; i < 40; i++) {
            assertThat(acquireLocally(0, "key-" + i % 20, 3).getRemaining()).isEqualTo(i < 20 ? 997 : 994);
        }
        assertThat(cluster.store.bucketBatchCount).isZero();

        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(IntStream.range(0, 20).mapToLong(i -> cluster.readStoredUsage("key-" + i)))
                .containsOnly(6L);
        assertThat(cluster.store.bucketBatchCount).isOne();
    }

    @Test
    void callAboveTheAllowanceIsCheckedExactly() {
        startCluster(4);
        acquireLocally(0, "acme", 25);
        assertThat(acquirePermits(0, "acme", 1)).isNotDone();
        assertThat(acquirePermits(1, "globex", 26)).isNotDone();
    }

    @Test
    void singleInstanceAdmitsExactlyTheLimit() {
        startCluster(1);
        List<Boolean> localFlags = new ArrayList<>();
        int allowedCount = 0;
        for (int i = 0; i < 1100; i++) {
            CompletableFuture<LimitResult> resultFuture = acquirePermits(0, "acme", 1);
            localFlags.add(resultFuture.isDone());
            cluster.time.runFor(5 * MILLISECOND_NANOS);
            allowedCount += resultFuture.join().isAllowed() ? 1 : 0;
        }
        assertThat(allowedCount).isEqualTo(1000);
        assertThat(localFlags.subList(0, 900)).containsOnly(true);
        assertThat(localFlags.subList(900, 1000)).containsOnly(false);
    }

    @Test
    void outdatedLocalStateRejectsNoCall() {
        startCluster(2);
        cluster.executeRequest(cluster.createRequest(0, "acme", 1000));
        cluster.sendRequest(1, cluster.createRequest(1, "acme", 1).withCommand(new Reset()));
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(cluster.executeRequest(cluster.createRequest(0, "acme", 1)).isAllowed())
                .isTrue();
    }

    @ParameterizedTest
    @CsvSource({
        "TOKEN_BUCKET, 0", "TOKEN_BUCKET, 30", "TOKEN_BUCKET, 200",
        "FIXED_WINDOW, 0", "FIXED_WINDOW, 30", "FIXED_WINDOW, 200",
        "SLIDING_WINDOW, 0", "SLIDING_WINDOW, 30", "SLIDING_WINDOW, 200"
    })
    void refundBeforeDuringOrAfterTheFlushIsLocalAndReachesTheStore(Algorithm algorithm, long delayMillis) {
        startCluster(2, 1000, algorithm, "1d");
        acquireLocally(0, "acme", 2);
        LimitResult grant = acquireLocally(0, "acme", 10);
        cluster.time.runFor(delayMillis * MILLISECOND_NANOS);

        assertThat(cluster.sendRequest(0, grant.request().withCommand(new Refund(grant.getReceipt(), 7, true))))
                .isDone();
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(cluster.readStoredUsage("acme")).isEqualTo(5);
    }

    @Test
    void tokenBucketRefundsPermitThatItsLocalCopyHadAlreadyRefilled() {
        startCluster(2, 1000, Algorithm.TOKEN_BUCKET, "100s");
        cluster.executeRequest(cluster.createRequest(0, "acme", 500));
        LimitResult grant = acquireLocally(1, "acme", 5);
        cluster.time.runFor(1000 * MILLISECOND_NANOS);
        long usageBefore = cluster.readStoredUsage("acme");

        cluster.sendRequest(1, grant.toRefundRequest());
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(usageBefore - cluster.readStoredUsage("acme")).isBetween(5L, 6L);
    }

    @Test
    void zeroCostIsLocalUntilTheBucketIsKnownToBeOverdrawn() {
        startCluster(2);
        cluster.executeRequest(cluster.createRequest(0, "acme", 1001).toChargeRequest());
        acquireLocally(1, "acme", 0);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        CompletableFuture<LimitResult> resultFuture = acquirePermits(1, "acme", 0);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(resultFuture.join().isAllowed()).isFalse();
        assertThat(cluster.readStoredUsage("acme")).isEqualTo(1001);
    }

    @Test
    void zeroCostUsesTheAllowanceUntilTheBucketIsRead() {
        startCluster(2);
        for (int i = 0; i < 50; i++) {
            acquireLocally(0, "acme", 0);
        }
        assertThat(acquirePermits(0, "acme", 0)).isNotDone();

        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        acquireLocally(0, "acme", 50);
    }

    @ParameterizedTest
    @CsvSource({"45, false", "45, true", "0, true"})
    void callAtTheEndOfCalendarPeriodCountsInThatPeriodAndReportsItsThresholdOnce(
            long retainedPermits, boolean wasReported) {
        cluster = new SimulatedCluster(
                new Random(1),
                1000,
                Algorithm.FIXED_WINDOW,
                "limit=1000",
                "window=day",
                "tolerance=10%",
                "thresholds=5%");
        cluster.addInstances(1);
        List<ThresholdCrossing> crossings = new ArrayList<>();
        cluster.apps.getFirst().limits().setThresholdListener((_, crossing) -> crossings.add(crossing));
        cluster.time.runFor(2000 * MILLISECOND_NANOS);
        long periodEnd = acquireLocally(0, "globex", 1).getFullRefillTime();
        acquireLocally(0, "acme", retainedPermits);
        if (wasReported) {
            LimitResult grant = cluster.executeRequest(cluster.createRequest(0, "acme", 65 - retainedPermits));
            cluster.executeRequest(grant.toRefundRequest());
        }
        cluster.time.runFor(periodEnd - cluster.time.now() - 10 * MILLISECOND_NANOS);

        acquireLocally(0, "acme", 55 - retainedPermits);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(cluster.readStoredUsage("acme")).isZero();
        assertThat(crossings).singleElement().satisfies(crossing -> {
            assertThat(crossing.usedPermits()).isEqualTo(wasReported ? 65 : 55);
            assertThat(crossing.time()).isLessThan(periodEnd);
        });
    }

    @Test
    void callsStayLocalWhileAnotherInstanceStartsAndStops() {
        startCluster(2);
        cluster.time.runFor(10_000 * MILLISECOND_NANOS);
        cluster.addInstances(1);
        cluster.time.scheduleTask(2000 * MILLISECOND_NANOS, () -> cluster.stopInstance(2));
        for (int i = 0; i < 4000; i++) {
            acquireLocally(0, "key-" + i % 100, 1);
            cluster.time.runFor(MILLISECOND_NANOS);
        }
        acquireLocally(0, "acme", 50);
    }

    @Test
    void newInstanceTakesSlotOfKilledInstanceOnlyIfNoSlotIsFree() {
        startCluster(BucketWriter.SLOT_COUNT - 2);
        cluster.eventLoops.getFirst().pauseFor(Duration.ofDays(1).toNanos());
        cluster.time.runFor(60_000 * MILLISECOND_NANOS);

        for (int i = 0; i < 2; i++) {
            cluster.addInstances(1);
            cluster.time.runFor(2000 * MILLISECOND_NANOS);

            assertThat(new String(cluster.store.values.get("{writers}"), UTF_8)
                            .lines()
                            .map(line -> Integer.valueOf(line.split(" ")[2])))
                    .containsExactlyInAnyOrderElementsOf(
                            IntStream.range(1, BucketWriter.SLOT_COUNT).boxed().toList());
        }
    }

    @Test
    void instanceWithoutSlotChecksExactly() {
        startCluster(BucketWriter.SLOT_COUNT - 1, 100_000);
        cluster.addInstances(1);
        cluster.time.runFor(5000 * MILLISECOND_NANOS);

        acquireLocally(0, "acme", 1);
        assertThat(acquirePermits(BucketWriter.SLOT_COUNT - 1, "acme", 1)).isNotDone();
    }

    /** The write's log entry is dropped while the other instances use the bucket. */
    @ParameterizedTest
    @CsvSource({
        "20, true, 3", "20, false, 3", "20, true, 90", "20, false, 90",
        "60, true, 12", "60, false, 12", "187, true, 30", "187, false, 30"
    })
    void unansweredWriteIsCountedOnceAfterLongPartition(
            int instanceCount, boolean requestArrives, int partitionSeconds) {
        startCluster(instanceCount, 100_000);
        acquireLocally(0, "acme", 2);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);
        acquireLocally(0, "acme", 3);
        long partitionEnd = cluster.time.now() + partitionSeconds * 1000 * MILLISECOND_NANOS;
        cluster.store.partitionAtNextWrite(cluster.eventLoops.getFirst(), requestArrives, partitionEnd);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);
        cluster.time.scheduleTask(20_000 * MILLISECOND_NANOS, () -> cluster.addInstances(1));

        int callCount = 0;
        for (; cluster.time.now() < partitionEnd; callCount++) {
            acquirePermits(cluster.apps.size() - 1 - callCount % (instanceCount - 1), "acme", 1);
            cluster.time.runFor(150 * MILLISECOND_NANOS);
        }
        cluster.time.runFor(5000 * MILLISECOND_NANOS);

        assertThat(cluster.readStoredUsage("acme")).isEqualTo(5 + callCount);
    }

    @Test
    void chargeIsLocalAndPeekReadsTheStore() {
        startCluster(2);
        acquireLocally(1, "acme", 4);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);
        assertThat(cluster.sendRequest(0, cluster.createRequest(0, "acme", 6).toChargeRequest()))
                .isDone();

        assertThat(cluster.executeRequest(cluster.createRequest(0, "acme", 1).toCheck(Peek::new))
                        .toUsage()
                        .used())
                .isEqualTo(10);
    }

    @Test
    void evictionGivesAnExhaustedKeyNoNewAllowance() {
        startCluster(1, 1, Algorithm.FIXED_WINDOW, "1d");
        cluster.executeRequest(cluster.createRequest(0, "acme", 1000));
        for (int i = 0; i < 5; i++) {
            cluster.executeRequest(cluster.createRequest(0, "other-" + i, 1));
            assertThat(cluster.executeRequest(cluster.createRequest(0, "acme", 1))
                            .isAllowed())
                    .isFalse();
        }
    }

    @Test
    void newInstanceChecksExactlyUntilTheOthersCountIt() {
        startCluster(1);
        cluster.addInstances(1);
        cluster.time.runFor(100 * MILLISECOND_NANOS);
        assertThat(acquirePermits(1, "acme", 1)).isNotDone();

        cluster.time.runFor(1500 * MILLISECOND_NANOS);

        acquireLocally(1, "globex", 50);
        assertThat(acquirePermits(0, "initech", 51)).isNotDone();
    }

    /** Exhausts the key on the first instance, and then spends the allowance of the second instance. */
    private void overdrawKey(String key) {
        cluster.executeRequest(cluster.createRequest(0, key, 1000));
        acquireLocally(1, key, 20);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);
    }

    @Test
    void newInstanceGivesAnOverdrawnKeyNoAllowance() {
        startCluster(2);
        overdrawKey("acme");
        cluster.addInstances(1);
        cluster.time.runFor(2000 * MILLISECOND_NANOS);

        CompletableFuture<LimitResult> resultFuture = acquirePermits(2, "acme", 1);
        acquireLocally(2, "globex", 1);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(resultFuture.join().isAllowed()).isFalse();
    }

    @Test
    void remainingInstanceGivesAnOverdrawnKeyNoLargerAllowance() {
        startCluster(3);
        acquireLocally(2, "acme", 1);
        cluster.time.runFor(10_000 * MILLISECOND_NANOS);
        cluster.executeRequest(cluster.createRequest(0, "acme", 999));
        acquireLocally(1, "acme", 33);
        cluster.stopInstance(0);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);
        cluster.stopInstance(1);
        cluster.time.runFor(2000 * MILLISECOND_NANOS);

        CompletableFuture<LimitResult> resultFuture = acquirePermits(2, "acme", 100);
        acquireLocally(2, "globex", 100);
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        assertThat(resultFuture.join().isAllowed()).isFalse();
    }

    @ParameterizedTest
    @CsvSource({"FIXED_WINDOW, 1d", "SLIDING_WINDOW, 1d", "FIXED_WINDOW, day"})
    void excessIsDeductedFromTheNextWindow(Algorithm algorithm, String window) {
        startCluster(2, 1000, algorithm, window);
        overdrawKey("acme");
        assertThat(cluster.readStoredUsage("acme")).isEqualTo(1020);
        cluster.eventLoops.forEach(
                eventLoop -> eventLoop.pauseFor(Duration.ofDays(2).toNanos()));

        cluster.time.runFor(Duration.ofHours(24).plusMinutes(20).toNanos());

        assertThat(cluster.readStoredUsage("acme")).isEqualTo(20);
    }

    @Test
    void pausedBucketRejectsCalls() {
        startCluster(1);
        cluster.executeRequest(cluster.createRequest(0, "acme", 1).toPauseRequest(Duration.ofMinutes(1)));

        assertThat(cluster.executeRequest(cluster.createRequest(0, "acme", 1)).isAllowed())
                .isFalse();
    }

    @Test
    void outageFollowsTheFailurePolicyAndKeepsUnwrittenPermits() {
        startCluster(1, 2, Algorithm.FIXED_WINDOW, "1d");
        acquireLocally(0, "acme", 7);
        cluster.store.downUntilNanos = cluster.time.now() + 3000 * MILLISECOND_NANOS;
        cluster.time.runFor(WRITE_DEADLINE_NANOS);

        for (int i = 0; i < 10; i++) {
            assertThat(cluster.executeRequest(cluster.createRequest(0, "other-" + i, 1))
                            .outcome())
                    .isInstanceOf(Unavailable.class);
        }
        cluster.time.runFor(4000 * MILLISECOND_NANOS);

        assertThat(cluster.readStoredUsage("acme")).isEqualTo(7);
    }

    @Test
    void callsAreCheckedExactlyWhileFlushesLag() {
        startCluster(1);
        acquireLocally(0, "acme", 1);
        cluster.eventLoops.getFirst().pauseFor(300 * MILLISECOND_NANOS);
        cluster.time.runFor(150 * MILLISECOND_NANOS);
        assertThat(acquirePermits(0, "globex", 1)).isNotDone();

        cluster.time.runFor(200 * MILLISECOND_NANOS);

        acquireLocally(0, "globex", 1);
    }

    @Test
    void hotKeyStaysLocalWhenStoreLatencyIsHigh() {
        cluster = new SimulatedCluster(
                new Random(1), 1000, Algorithm.TOKEN_BUCKET, "limit=10000", "window=1s", "tolerance=1%");
        cluster.store.maxDelayNanos = 10 * MILLISECOND_NANOS;
        cluster.addInstances(1);
        cluster.time.runFor(1000 * MILLISECOND_NANOS);
        for (int i = 0; i < 5000; i++) {
            acquireLocally(0, "acme", 1);
            cluster.time.runFor(MILLISECOND_NANOS / 2);
        }
    }
}
