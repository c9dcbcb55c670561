package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.data.domain.Page;

/** Tests pausing the repository polling, and the log messages that polling produces. */
@Timeout(60)
@ExtendWith(OutputCaptureExtension.class)
class PollingTest {
    private final ManualTicker clock = new ManualTicker(Contexts.START_TIME);
    private final AtomicInteger readCount = new AtomicInteger();
    private volatile Runnable onRead = () -> {};

    @AutoClose
    private final PolicyTestInstance app = new PolicyTestInstance(clock, List.of());

    @AutoClose
    private final PolicyService policyService =
            new PolicyService(new InstrumentedRepository(), app.getBean(LimitRegistry.class), null, clock, true);

    @Test
    void pauseWaitsForRunningPollAndStopsPollingUntilResume() {
        CompletableFuture<Void> readGate = new CompletableFuture<>();
        policyService.start();
        CompletableFuture<Void> readStarted = new CompletableFuture<>();
        onRead = () -> {
            readStarted.complete(null);
            readGate.join();
        };
        readStarted.join();

        Thread pauseThread = new Thread(policyService::pausePolling);
        pauseThread.start();
        await().until(() -> pauseThread.getState() == Thread.State.TIMED_WAITING);
        readGate.complete(null);
        await().until(() -> !pauseThread.isAlive());
        policyService.pausePolling();

        int readCountBeforeResume = readCount.get();
        await().during(Duration.ofMillis(700)).until(() -> readCount.get() == readCountBeforeResume);
        policyService.resumePolling();
        policyService.resumePolling();
        await().until(() -> readCount.get() > readCountBeforeResume);
        policyService.pausePolling();
        int readCountAfterPause = readCount.get();
        await().during(Duration.ofMillis(700)).until(() -> readCount.get() == readCountAfterPause);
    }

    @Test
    void eachNewOutageCauseIsLoggedOnce(CapturedOutput log) {
        for (int i = 0; i < 20; i++) {
            pollWithFailure("timed out after " + i + " ms");
        }
        pollWithFailure("wrong password");
        pollWithFailure("wrong password");

        assertThat(findRepositoryLogLines(log))
                .satisfiesExactly(
                        line -> assertThat(line).contains("timed out"),
                        line -> assertThat(line).contains("wrong password"));
    }

    @Test
    void flappingRepositoryLogIsThrottledAndReportsLatestState(CapturedOutput log) {
        for (int i = 0; i < 50; i++) {
            pollWithFailure("refused");
            onRead = () -> {};
            policyService.refreshPolicies();
        }
        pollWithFailure("wrong password");
        clock.advanceTime(Duration.ofSeconds(10));
        pollWithFailure("wrong password");
        assertThat(findRepositoryLogLines(log))
                .hasSizeLessThan(10)
                .last()
                .asString()
                .contains("wrong password");

        onRead = () -> {};
        policyService.refreshPolicies();
        policyService.pausePolling();
        assertThat(findRepositoryLogLines(log)).last().asString().contains("is back");
    }

    private void pollWithFailure(String failureMessage) {
        onRead = () -> {
            throw new IllegalStateException(failureMessage);
        };
        policyService.refreshPolicies();
    }

    private static List<String> findRepositoryLogLines(CapturedOutput log) {
        return log.getAll()
                .lines()
                .filter(line -> line.contains("repository=watched"))
                .toList();
    }

    private final class InstrumentedRepository implements Repository {
        @Override
        public String getType() {
            return "watched";
        }

        @Override
        public Page readPageAfter(long revision) {
            readCount.incrementAndGet();
            onRead.run();
            return new Page(Head.EMPTY, List.of(), 0);
        }

        @Override
        public boolean appendEntries(
                Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
            return false;
        }
    }
}
