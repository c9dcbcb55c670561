package io.ratelimit.internal.store.remote;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/**
 * One seeded run of up to 20 instances under a limit with a tolerance. Callers send bursts that exceed the limit, while
 * the instances evict their local state and suffer stalls, lost messages, pauses, kills and replacements.
 */
final class ToleranceSimulation {
    /** A bug that the simulation must detect. */
    enum InjectedBug {
        NONE,
        UNDIVIDED_ALLOWANCE,
        REPEATED_WRITE
    }

    private record Admission(long decidedAt, long permits) {}

    private static final long MILLISECOND_NANOS = SimulatedTime.MILLISECOND_NANOS;
    private static final long SECOND_NANOS = 1000 * MILLISECOND_NANOS;
    private static final long LIMIT = 1000;
    private static final long SHORT_WINDOW_NANOS = 2 * SECOND_NANOS;
    private static final long TRAFFIC_NANOS = 6 * SECOND_NANOS;
    private static final List<String> KEYS = List.of("sticky", "moving", "quiet");

    private final Random random;
    private final Algorithm algorithm;
    private final boolean hasShortWindow;
    private final int instanceCount;
    private final long toleratedPermits;
    private final SimulatedCluster cluster;
    private final Map<String, List<Admission>> admissionsByKey = new TreeMap<>();

    /** For each position in the load balancer, the index of the instance that currently receives its calls. */
    private final int[] instanceIndexes;

    private final Set<Integer> killedInstances = new HashSet<>();

    /** The permits of exact checks that a killed instance sent, and whose reply it never received. */
    private long unansweredPermits;

    int localDecisionCount;

    /** {@code window} is either {@code 2s}, or so long that no permit is refilled during the run. */
    ToleranceSimulation(int seed, Algorithm algorithm, String window, InjectedBug bug) {
        this.random = new Random(new SplittableRandom(seed).nextLong());
        this.algorithm = algorithm;
        this.hasShortWindow = window.equals("2s");
        this.instanceCount = 1 + seed % 20;
        this.instanceIndexes = IntStream.range(0, instanceCount).toArray();
        int tolerancePercent = List.of(2, 10, 25, 50).get(random.nextInt(4));
        this.toleratedPermits = LIMIT * tolerancePercent / 100;
        this.cluster = new SimulatedCluster(
                random,
                random.nextBoolean() ? 4 : 1000,
                algorithm,
                "limit=" + LIMIT,
                "window=" + window,
                "tolerance=" + tolerancePercent + "%");
        cluster.isMetered = seed % 3 == 1;
        cluster.store.hidesOtherInstances = bug == InjectedBug.UNDIVIDED_ALLOWANCE;
        cluster.store.misreportsLostWrites = bug == InjectedBug.REPEATED_WRITE;
        KEYS.forEach(key -> admissionsByKey.put(key, new ArrayList<>()));
    }

    /** Runs the simulation, and returns a description of each violation. */
    List<String> run() {
        try (cluster) {
            cluster.addInstances(instanceCount);
            // Traffic may begin while the instances are still discovering each other.
            cluster.time.runFor(random.nextLong(200 * MILLISECOND_NANOS, 3 * SECOND_NANOS));
            scheduleTraffic();
            for (int faultCount = random.nextInt(5); faultCount > 0; faultCount--) {
                cluster.time.scheduleTask(random.nextLong(TRAFFIC_NANOS), this::injectFault);
            }
            for (int replacementCount = random.nextInt(3) * instanceCount; replacementCount > 0; replacementCount--) {
                cluster.time.scheduleTask(random.nextLong(TRAFFIC_NANOS), this::replaceInstance);
            }
            cluster.time.runFor(TRAFFIC_NANOS + 5 * SECOND_NANOS);
            return KEYS.stream().flatMap(key -> findViolations(key).stream()).toList();
        }
    }

    private void scheduleTraffic() {
        for (int i = 0; i < 300; i++) {
            scheduleCall(random.nextInt(instanceCount), "quiet", 1, random.nextLong(TRAFFIC_NANOS));
            scheduleCall(random.nextInt(instanceCount), "other-" + i, 1, random.nextLong(TRAFFIC_NANOS));
            scheduleCall(0, "sticky", 1 + random.nextInt(30), random.nextLong(TRAFFIC_NANOS));
        }
        for (int burstIndex = 0; burstIndex < 12; burstIndex++) {
            long startNanos = random.nextLong(TRAFFIC_NANOS);
            long durationNanos = 1 + random.nextLong(300 * MILLISECOND_NANOS);
            int burstInstanceCount = random.nextBoolean() ? 1 : instanceCount;
            int firstInstanceIndex = random.nextInt(instanceCount);
            for (int i = 0; i < 200; i++) {
                scheduleCall(
                        (firstInstanceIndex + random.nextInt(burstInstanceCount)) % instanceCount,
                        "moving",
                        1 + random.nextInt(8),
                        startNanos + random.nextLong(durationNanos));
            }
        }
    }

    private void scheduleCall(int position, String key, long cost, long delayNanos) {
        cluster.time.scheduleTask(delayNanos, () -> {
            int instanceIndex = instanceIndexes[position];
            cluster.eventLoops.get(instanceIndex).execute(() -> makeCall(instanceIndex, key, cost));
        });
    }

    /** Starts an instance, which receives the calls of a running or killed instance from now on. */
    private void replaceInstance() {
        int position = random.nextInt(instanceCount);
        int previousIndex = instanceIndexes[position];
        instanceIndexes[position] = cluster.apps.size();
        cluster.addInstances(1);
        // The delay lets the previous instance finish its calls.
        cluster.time.scheduleTask(2 * SECOND_NANOS, () -> {
            if (!killedInstances.contains(previousIndex)) {
                cluster.stopInstance(previousIndex);
            }
        });
    }

    private void makeCall(int instanceIndex, String key, long cost) {
        CompletableFuture<LimitResult> resultFuture =
                cluster.sendRequest(instanceIndex, cluster.createRequest(instanceIndex, key, cost));
        localDecisionCount += resultFuture.isDone() && resultFuture.join().isAllowed() ? 1 : 0;
        unansweredPermits += cost;
        resultFuture.thenAccept(result -> {
            unansweredPermits -= cost;
            if (result.isAllowed() && KEYS.contains(key)) {
                admissionsByKey.get(key).add(new Admission(result.getDecidedAt(), cost));
            }
        });
    }

    private void injectFault() {
        long durationNanos = random.nextLong(1500 * MILLISECOND_NANOS);
        int instanceIndex = instanceIndexes[random.nextInt(instanceCount)];
        switch (random.nextInt(5)) {
            case 0 -> cluster.store.stalledUntilNanos = cluster.time.now() + durationNanos;
            case 1 -> cluster.store.downUntilNanos = cluster.time.now() + durationNanos;
            case 2 -> cluster.eventLoops.get(instanceIndex).pauseFor(durationNanos);
            case 3 -> {
                killedInstances.add(instanceIndex);
                cluster.eventLoops.get(instanceIndex).pauseFor(1000 * SECOND_NANOS);
            }
            default -> {
                cluster.store.lossRate = random.nextDouble();
                cluster.time.scheduleTask(durationNanos, () -> cluster.store.lossRate = 0);
            }
        }
    }

    private List<String> findViolations(String key) {
        List<Admission> admissions = admissionsByKey.get(key);
        admissions.sort(Comparator.comparingLong(Admission::decidedAt));
        List<String> violations = new ArrayList<>();
        long maxLostPermits = killedInstances.size() * (toleratedPermits / instanceCount);
        double overshoot = hasShortWindow && algorithm == Algorithm.SLIDING_WINDOW
                ? computeSlidingOvershoot(admissions)
                : computePeakUsage(admissions) - LIMIT;
        if (overshoot > toleratedPermits) {
            violations.add("%s: overshoot %.1f exceeds %d, instanceCount=%d"
                    .formatted(key, overshoot, toleratedPermits, instanceCount));
        }
        long uncountedPermits =
                admissions.stream().mapToLong(Admission::permits).sum() - cluster.readStoredUsage(key);
        if (!hasShortWindow && -uncountedPermits > (killedInstances.isEmpty() ? 0 : unansweredPermits)) {
            violations.add(
                    "%s: %d permits counted twice, instanceCount=%d".formatted(key, -uncountedPermits, instanceCount));
        }
        if (!hasShortWindow && uncountedPermits > maxLostPermits) {
            violations.add("%s: %d permits lost, instanceCount=%d".formatted(key, uncountedPermits, instanceCount));
        }
        return violations;
    }

    /** Returns the highest usage of an unbounded reference bucket that is charged at the time of each admission. */
    private double computePeakUsage(List<Admission> admissions) {
        double usage = 0;
        double peakUsage = 0;
        long previousTime = 0;
        for (Admission admission : admissions) {
            long now = admission.decidedAt();
            if (hasShortWindow && algorithm == Algorithm.TOKEN_BUCKET) {
                usage = Math.max(0, usage - (double) (now - previousTime) * LIMIT / SHORT_WINDOW_NANOS);
            } else if (hasShortWindow && algorithm == Algorithm.FIXED_WINDOW) {
                usage = Math.max(0, usage - LIMIT * (now / SHORT_WINDOW_NANOS - previousTime / SHORT_WINDOW_NANOS));
            }
            usage += admission.permits();
            peakUsage = Math.max(peakUsage, usage);
            previousTime = now;
        }
        return peakUsage;
    }

    /** Returns the most permits by which an interval of {@code n} sliding windows exceeds {@code n} times the limit. */
    private static long computeSlidingOvershoot(List<Admission> admissions) {
        long maxOvershoot = 0;
        for (int firstIndex = 0; firstIndex < admissions.size(); firstIndex++) {
            long permits = 0;
            for (Admission admission : admissions.subList(firstIndex, admissions.size())) {
                permits += admission.permits();
                long elapsedNanos =
                        admission.decidedAt() - admissions.get(firstIndex).decidedAt();
                maxOvershoot = Math.max(maxOvershoot, permits - LIMIT * (1 + elapsedNanos / SHORT_WINDOW_NANOS));
            }
        }
        return maxOvershoot;
    }
}
