package io.ratelimit.internal.telemetry.events;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.PolicyInput;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

@Timeout(60)
@ExtendWith(OutputCaptureExtension.class)
class EventsTest {
    private static final String KEY = "sk_live_secret";

    private final BlockingQueue<RateLimitEvent> receivedEvents = new LinkedBlockingQueue<>();

    static class Search {
        @RateLimited(name = "search", key = "#customer", limit = 20, window = "1h")
        public void find(String customer) {}
    }

    private ApplicationContextRunner createRunnerWithListener() {
        return Contexts.createRunner(Search.class)
                .withBean("recorder", RateLimitListener.class, () -> receivedEvents::add);
    }

    @Test
    void repeatedRejectionsOfOneKeyAreCoalescedIntoOneEventPerSecond(CapturedOutput output) {
        createRunnerWithListener().run(context -> {
            Search searchService = context.getBean(Search.class);
            Contexts.countAllowedCalls(19 + 1 + 500, () -> searchService.find(KEY));

            RateLimitEvent nearLimitEvent = receivedEvents.take();
            assertThat(nearLimitEvent.type()).isEqualTo(RateLimitEvent.Type.NEAR_LIMIT);
            assertThat(nearLimitEvent.remaining()).isOne();
            RateLimitEvent exceededEvent = receivedEvents.take();
            assertThat(exceededEvent)
                    .isEqualTo(new RateLimitEvent(
                            exceededEvent.id(),
                            RateLimitEvent.Type.EXCEEDED,
                            Contexts.START_TIME,
                            "search",
                            KEY,
                            context.getBean(LimitRegistry.class)
                                    .computeBucketId("search", KEY)
                                    .toString(),
                            "EventsTest.Search.find(String)",
                            20,
                            0,
                            1,
                            false,
                            0,
                            0));

            ManualTicker clock = context.getBean(ManualTicker.class);
            clock.advanceTime(Duration.ofSeconds(1));
            assertThat(List.of(receivedEvents.take(), receivedEvents.take()))
                    .extracting(RateLimitEvent::type, RateLimitEvent::count)
                    .containsExactlyInAnyOrder(
                            tuple(RateLimitEvent.Type.NEAR_LIMIT, 1L), tuple(RateLimitEvent.Type.EXCEEDED, 499L));
            clock.advanceTime(Duration.ofSeconds(1));
            assertThat(clock.getPendingTimerCount()).isZero();
            assertThat(output.getAll())
                    .containsOnlyOnce("A call was over its limit: limit=search")
                    .doesNotContain(KEY);
        });
    }

    @Test
    void pendingEventCountIsFlushedBeforeListenerIsDestroyed() {
        Contexts.createRunner(Search.class)
                .withBean(
                        LazyListener.class,
                        () -> new LazyListener(receivedEvents),
                        definition -> definition.setLazyInit(true))
                .run(context -> {
                    IntStream.range(0, 5)
                            .forEach(i -> context.getBean(RateLimiter.class).tryAcquire("search", KEY, 21));
                });

        assertThat(receivedEvents).extracting(RateLimitEvent::count).containsExactly(1L, 4L);
    }

    /** A lazy bean, which is created after the limiter's beans and by default would be destroyed before them. */
    static class LazyListener implements RateLimitListener, AutoCloseable {
        private volatile BlockingQueue<RateLimitEvent> receivedEvents;

        LazyListener(BlockingQueue<RateLimitEvent> receivedEvents) {
            this.receivedEvents = receivedEvents;
        }

        @Override
        public void onEvent(RateLimitEvent event) {
            receivedEvents.add(event);
        }

        @Override
        public void close() {
            receivedEvents = new LinkedBlockingQueue<>();
        }
    }

    @Test
    void coalescedEventsReflectUpdatedLimit() {
        createRunnerWithListener()
                .withPropertyValues("ratelimit.limits.search.mode=shadow")
                .run(context -> {
                    RateLimiter limiter = context.getBean(RateLimiter.class);
                    limiter.tryAcquire("search", KEY, 21);
                    assertThat(receivedEvents.take())
                            .extracting(RateLimitEvent::shadow, RateLimitEvent::limit)
                            .containsExactly(true, 20L);

                    context.getBean(PolicyService.class)
                            .createPolicy(
                                    Actor.of("admin", CallContext.NONE, null),
                                    policyFactory -> policyFactory.createPolicy(
                                            new ConfigValue("search", "resource"),
                                            PolicyInput.of(
                                                    Map.of("limit", "7", "windowSeconds", "3600", "mode", "enforce"))));
                    limiter.tryAcquire("search", KEY, 21);
                    context.getBean(ManualTicker.class).advanceTime(Duration.ofSeconds(1));

                    assertThat(receivedEvents.take())
                            .extracting(RateLimitEvent::shadow, RateLimitEvent::limit)
                            .containsExactly(false, 7L);
                });
    }

    @Test
    void failingListenerGetsThreeAttemptsAndDeadLetterOmitsKey(CapturedOutput output) {
        RateLimitListener failingListener = event -> {
            receivedEvents.add(event);
            throw new IllegalStateException("Cannot send " + event.key());
        };
        Contexts.createRunner(Search.class)
                .withBean(RateLimitListener.class, () -> failingListener)
                .run(context -> {
                    context.getBean(RateLimiter.class).tryAcquire("search", KEY, 21);

                    await().until(() -> output.getAll().contains("failed three times"));
                    assertThat(receivedEvents).hasSize(3).containsOnly(receivedEvents.element());
                    assertThat(context.getBean(EventPublisher.class).getDeadLetterCount())
                            .isOne();
                    assertThat(output.getAll())
                            .contains(receivedEvents.element().id().toString())
                            .doesNotContain(KEY);
                });
    }

    @Test
    void blockedListenerHasBoundedQueueAndDelaysNoCallOrOtherListener() {
        CompletableFuture<Void> unblockSignal = new CompletableFuture<>();
        createRunnerWithListener()
                .withBean("stuck", RateLimitListener.class, () -> event -> unblockSignal.join())
                .run(context -> {
                    RateLimiter limiter = context.getBean(RateLimiter.class);
                    for (int second = 0; second < 3; second++) {
                        IntStream.range(0, 5000).forEach(key -> limiter.tryAcquire("search", key, 21));
                        int expectedEventCount = 5000 * (second + 1);
                        await().until(() -> receivedEvents.size() == expectedEventCount);
                        context.getBean(ManualTicker.class).advanceTime(Duration.ofSeconds(1));
                    }

                    assertThat(context.getBean(EventPublisher.class).getDroppedCount())
                            .isEqualTo(15_000 - 10_000 - 1);
                    unblockSignal.complete(null);
                });
    }
}
