package io.ratelimit.benchmarks.overload;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import org.openjdk.jmh.infra.Blackhole;
import org.springframework.util.Assert;

/**
 * Work that is measured in CPU time, so that the server's capacity does not vary with the speed of a shared machine. The
 * JDK reports no CPU time for a virtual thread, so this class reads the clock of the Linux thread.
 */
final class CpuWork {
    private static final int CLOCK_THREAD_CPUTIME_ID = 3;
    private static final long TOKENS_PER_STEP = 30_000;

    @SuppressWarnings("restricted") // The server runs with --enable-native-access.
    private static final MethodHandle CLOCK_GETTIME = Linker.nativeLinker()
            .downcallHandle(
                    Linker.nativeLinker().defaultLookup().findOrThrow("clock_gettime"),
                    FunctionDescriptor.of(ValueLayout.JAVA_INT, ValueLayout.JAVA_INT, ValueLayout.ADDRESS));

    private CpuWork() {}

    static void consumeCpuTime(long nanos) {
        long endNanos = readCpuNanos() + nanos;
        while (readCpuNanos() < endNanos) {
            Blackhole.consumeCPU(TOKENS_PER_STEP);
        }
    }

    private static long readCpuNanos() {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment time = arena.allocate(ValueLayout.JAVA_LONG, 2);
            int result = (int) CLOCK_GETTIME.invokeExact(CLOCK_THREAD_CPUTIME_ID, time);
            Assert.state(result == 0, "clock_gettime returned an error");
            return time.getAtIndex(ValueLayout.JAVA_LONG, 0) * 1_000_000_000
                    + time.getAtIndex(ValueLayout.JAVA_LONG, 1);
        } catch (Throwable e) {
            throw new IllegalStateException("Failed to read the thread's CPU time", e);
        }
    }
}
