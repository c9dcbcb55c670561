package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.contender.Limiter;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** The running instances of one contender under one workload. Every decision is compared with the expected decision. */
final class Trial implements Measurement {

    private static final int ACCURACY_CHECK_LIMIT = 100;
    private static final int SETUP_THREAD_COUNT = 64;

    private final Job.Open job;
    private final Workload workload;
    private final Limiter[] instances;
    private final String[] keys;
    private final String[] keyDistribution;
    private final boolean expectRejection;

    private Trial(Job.Open job) throws IOException {
        this.job = job;
        workload = job.workload();
        expectRejection = workload.hasOption(WorkloadOption.REJECTED);
        instances = new Limiter[workload.instanceCount()];
        for (int i = 0; i < instances.length; i++) {
            instances[i] = Limiter.open(job.contender(), workload, job.redisPort());
        }
        String padding = workload.hasOption(WorkloadOption.LONG_KEYS) ? "k".repeat(4096) : "";
        keys = IntStream.range(0, workload.keyCount())
                .mapToObj(index -> padding + Limiter.formatKey(index))
                .toArray(String[]::new);
        keyDistribution = workload.hasOption(WorkloadOption.SKEWED)
                ? new Random(1)
                        .doubles(100_000)
                        .mapToObj(fraction -> keys[(int) Math.pow(keys.length, fraction) - 1])
                        .toArray(String[]::new)
                : keys;
    }

    static Trial createInitialized(Job.Open job) throws Exception {
        verifyAccuracy(job);
        Trial trial = new Trial(job);
        trial.initializeBuckets();
        return trial;
    }

    /**
     * Verifies that the contender enforces a limit: concurrent calls from all instances to one bucket must be allowed
     * exactly {@link #ACCURACY_CHECK_LIMIT} times.
     */
    private static void verifyAccuracy(Job.Open job) throws Exception {
        try (Trial trial = new Trial(
                new Job.Open(job.contender(), job.workload().toAccuracyCheck(ACCURACY_CHECK_LIMIT), job.redisPort()))) {
            trial.verifyAllowedCount(ACCURACY_CHECK_LIMIT, 3 * ACCURACY_CHECK_LIMIT, callIndex -> "audit");
        }
    }

    /**
     * Calls every instance with every key. For a {@link WorkloadOption#REJECTED} workload, these calls also exhaust the
     * buckets.
     */
    private void initializeBuckets() throws Exception {
        int callCount = keys.length * instances.length * (expectRejection ? workload.limit() : 1);
        int expectedAllowedCount = expectRejection ? keys.length * workload.limit() : callCount;
        verifyAllowedCount(
                expectedAllowedCount, callCount, callIndex -> keys[callIndex / instances.length % keys.length]);
    }

    private void verifyAllowedCount(int expectedAllowedCount, int callCount, IntFunction<String> keyFunction)
            throws Exception {
        int allowedCount = countAllowed(callCount, keyFunction);
        if (allowedCount != expectedAllowedCount) {
            throw new IllegalStateException("Wrong count: %d of %d calls were allowed, expected %d"
                    .formatted(allowedCount, callCount, expectedAllowedCount));
        }
    }

    /** Distributes {@code callCount} concurrent calls over the instances, and returns the number of allowed calls. */
    int countAllowed(int callCount, IntFunction<String> keyFunction) throws Exception {
        AtomicInteger nextCallIndex = new AtomicInteger();
        AtomicInteger allowedCount = new AtomicInteger();
        runOnThreads(SETUP_THREAD_COUNT, () -> {
            for (int callIndex = nextCallIndex.getAndIncrement();
                    callIndex < callCount;
                    callIndex = nextCallIndex.getAndIncrement()) {
                if (instances[callIndex % instances.length].tryAcquire(keyFunction.apply(callIndex))) {
                    allowedCount.incrementAndGet();
                }
            }
            return true;
        });
        verifyNoStoreFailures();
        return allowedCount.get();
    }

    @Override
    public void warmUp(Duration maxDuration) throws Exception {
        if (workload.style() == Workload.Style.THREADS) {
            // Start with one caller, because many busy threads would leave the JIT compiler too little CPU time.
            JitCompiler.runUntilIdle(
                    () -> new LoadGenerator(this, JitCompiler.WARM_UP_ROUND)
                            .runBlockingLoad(1, Thread.ofPlatform().factory()),
                    maxDuration);
        }
        if (workload.style() != Workload.Style.HEAP) {
            JitCompiler.runUntilIdle(() -> measureRound(JitCompiler.WARM_UP_ROUND), maxDuration);
        }
    }

    @Override
    public Sample measureRound(Duration duration) throws Exception {
        Sample sample = switch (workload.style()) {
            case JMH -> CallBenchmark.runIteration(this, workload.callerCount(), duration);
            case THREADS ->
                new LoadGenerator(this, duration)
                        .runBlockingLoad(
                                workload.callerCount(),
                                (workload.hasOption(WorkloadOption.VIRTUAL_THREADS)
                                                ? Thread.ofVirtual()
                                                : Thread.ofPlatform())
                                        .factory());
            case ASYNC ->
                new LoadGenerator(this, duration).runAsyncLoad(workload.callerCount(), workload.callsPerSecond());
            default -> HeapMeasurement.measurePerBucket(job);
        };
        verifyNoStoreFailures();
        return sample;
    }

    /** Executes one call with a random key on a random instance, which simulates a load balancer. */
    void executeCall() {
        verifyDecision(pickRandom(instances).tryAcquire(pickRandom(keyDistribution)));
    }

    CompletableFuture<Void> executeCallAsync() {
        return pickRandom(instances)
                .tryAcquireAsync(pickRandom(keyDistribution))
                .thenAccept(this::verifyDecision);
    }

    private void verifyDecision(boolean allowed) {
        if (allowed == expectRejection) {
            verifyNoStoreFailures();
            throw new IllegalStateException(
                    "Wrong count: a call was " + (allowed ? "allowed" : "rejected") + " in " + workload);
        }
    }

    private void verifyNoStoreFailures() {
        Arrays.stream(instances).forEach(Limiter::verifyNoStoreFailures);
    }

    private static <T> T pickRandom(T[] choices) {
        return choices[choices.length == 1 ? 0 : ThreadLocalRandom.current().nextInt(choices.length)];
    }

    static <T> List<T> runOnThreads(int threadCount, Callable<T> task) throws Exception {
        return runOnThreads(threadCount, Thread.ofPlatform().factory(), task);
    }

    static <T> List<T> runOnThreads(int threadCount, ThreadFactory threadFactory, Callable<T> task) throws Exception {
        try (ExecutorService executor = Executors.newThreadPerTaskExecutor(threadFactory)) {
            List<T> results = new ArrayList<>();
            for (Future<T> future : executor.invokeAll(Collections.nCopies(threadCount, task))) {
                results.add(future.get());
            }
            return results;
        }
    }

    @Override
    public void close() {
        Arrays.stream(instances).forEach(Limiter::close);
    }
}
