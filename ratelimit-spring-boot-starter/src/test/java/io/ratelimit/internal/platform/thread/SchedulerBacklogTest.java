package io.ratelimit.internal.platform.thread;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SchedulerBacklogTest {
    private static final int CALL_COUNT = 10_000;

    private final AtomicLong nanoTime = new AtomicLong();
    private final SchedulerBacklog backlog = new SchedulerBacklog(nanoTime::get);

    private void recordYield(Duration delay) {
        Runnable resumeAction = backlog.beginYield();
        nanoTime.addAndGet(delay.toNanos());
        resumeAction.run();
    }

    private long countYields() {
        return IntStream.range(0, CALL_COUNT).filter(_ -> backlog.shouldYield()).count();
    }

    @Test
    void everyCallYieldsOnlyForOneSecondAfterLongDelay() {
        recordYield(Duration.ofNanos(50_000));
        assertThat(countYields()).isBetween(1L, CALL_COUNT / 4L);

        recordYield(Duration.ofMillis(5));
        assertThat(countYields()).isEqualTo(CALL_COUNT);

        nanoTime.addAndGet(Duration.ofSeconds(1).toNanos());
        assertThat(countYields()).isBetween(1L, CALL_COUNT / 4L);
    }
}
