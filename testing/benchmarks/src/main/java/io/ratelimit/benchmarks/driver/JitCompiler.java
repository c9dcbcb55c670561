package io.ratelimit.benchmarks.driver;

import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.concurrent.Callable;
import org.slf4j.LoggerFactory;

/** Detects when the JIT compiler has finished compiling a workload. */
final class JitCompiler {
    static final Duration WARM_UP_ROUND = Duration.ofSeconds(1);

    /** The compilation time in one warm-up round below which the compiler counts as idle. */
    private static final long IDLE_MILLIS = 30;

    /** Several rounds are required, because the JVM reports the time of a compilation only when it completes. */
    private static final int REQUIRED_IDLE_ROUNDS = 3;

    private JitCompiler() {}

    /** Repeats {@code round} until the compiler is idle. Logs a warning and returns if {@code maxDuration} passes first. */
    static void runUntilIdle(Callable<?> round, Duration maxDuration) throws Exception {
        CompilationMXBean compiler = ManagementFactory.getCompilationMXBean();
        long deadlineNanos = System.nanoTime() + maxDuration.toNanos();
        for (int idleRoundCount = 0; idleRoundCount < REQUIRED_IDLE_ROUNDS; ) {
            if (System.nanoTime() - deadlineNanos > 0) {
                LoggerFactory.getLogger(JitCompiler.class)
                        .warn("The JIT compiler is still busy after the warm-up: maxDuration={}", maxDuration);
                return;
            }
            long initialMillis = compiler.getTotalCompilationTime();
            round.call();
            idleRoundCount = compiler.getTotalCompilationTime() - initialMillis < IDLE_MILLIS ? idleRoundCount + 1 : 0;
        }
    }
}
