package io.ratelimit.internal.engine.waiting;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.ratelimit.internal.model.Share;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;

/** Property tests of the order in which {@link FairQueue} gives out permits. */
class FairQueueTest {
    private final FairQueue<Object> queue = new FairQueue<>();

    /** Returns each tenant's mean permits. A tenant's demand is its number of clients, which each repeat one call. */
    private double[] measureShares(int capacity, int[] demands, Random random) {
        record Client(int tenantIndex, int id, Share share) {}
        for (int tenantIndex = 0; tenantIndex < demands.length; tenantIndex++) {
            for (int id = 0; id < demands[tenantIndex]; id++) {
                Client client = new Client(tenantIndex, id, new Share(0, "tenant-" + tenantIndex));
                queue.addWaiter(client.share(), client, 1, 0);
            }
        }
        List<Client> runningClients = new ArrayList<>();
        double[] shares = new double[demands.length];
        int stepCount = 5000;
        for (int step = 0; step < stepCount; step++) {
            while (runningClients.size() < capacity && queue.findNextWaiter(step) instanceof Client client) {
                queue.recordAcquisition(client.share(), 1);
                queue.removeWaiter(client.share(), client);
                runningClients.add(client);
            }
            runningClients.forEach(client -> shares[client.tenantIndex()] += 1.0 / stepCount);
            Client completedClient = runningClients.remove(random.nextInt(runningClients.size()));
            queue.recordRelease(completedClient.share(), 1);
            queue.addWaiter(completedClient.share(), completedClient, 1, step);
        }
        return shares;
    }

    @Test
    void demandsOf1000And50And10Get60And50And10() {
        assertThat(measureShares(120, new int[] {1000, 50, 10}, new Random(1)))
                .containsExactly(new double[] {60, 50, 10}, within(0.5));
    }

    @RepeatedTest(30)
    void sharesAreMaxMinFair(RepetitionInfo repetition) {
        Random random = new Random(repetition.getCurrentRepetition() * 7919L);
        int[] demands = random.ints(2 + random.nextInt(6), 1, 300).sorted().toArray();
        int capacity = 1 + random.nextInt(300);

        double[] shares = measureShares(capacity, demands, random);

        double remainingCapacity = capacity;
        for (int i = 0; i < demands.length; i++) {
            double expectedShare = Math.min(demands[i], remainingCapacity / (demands.length - i));
            assertThat(shares[i]).isCloseTo(expectedShare, withinPercentage(5));
            remainingCapacity -= expectedShare;
        }
    }

    @Test
    void millionTenantsLeaveBoundedNumberOfEntries() {
        Queue<Share> runningShares = new ArrayDeque<>();
        int maxTenantCount = 0;
        for (int i = 0; i < 1_000_000; i++) {
            Share share = new Share(i % 3, "tenant-" + i);
            queue.addWaiter(share, share, 1, i);
            if (i % 2 == 0) {
                queue.recordAcquisition(share, 1);
                runningShares.add(share);
            }
            queue.removeWaiter(share, share);
            if (runningShares.size() > 100) {
                queue.recordRelease(runningShares.remove(), 1);
            }
            maxTenantCount = Math.max(maxTenantCount, queue.getTenantCount());
        }
        assertThat(maxTenantCount).isLessThanOrEqualTo(100);
    }

    @Test
    void newestWaiterGoesFirstAfterOldestHasUsedHalfOfItsWait() {
        queue.addWaiter(Share.DEFAULT, "oldest", 100, 0);
        queue.addWaiter(Share.DEFAULT, "newest", 100, 40);

        assertThat(queue.findNextWaiter(49)).isEqualTo("oldest");
        assertThat(queue.findNextWaiter(50)).isEqualTo("newest");
    }

    @Test
    void waitingIsFutileOnlyBehindManyWaitersOfTenantThatTimesOut() {
        for (int i = 0; i < 50; i++) {
            queue.addWaiter(Share.DEFAULT, i, 100, 0);
        }
        assertThat(queue.isBacklogLimitReached(Share.DEFAULT)).isFalse();

        queue.recordTimeout(Share.DEFAULT);

        assertThat(queue.isBacklogLimitReached(Share.DEFAULT)).isTrue();
        assertThat(queue.isBacklogLimitReached(new Share(0, "quiet"))).isFalse();
        IntStream.range(0, 10).forEach(i -> queue.removeWaiter(Share.DEFAULT, i));
        assertThat(queue.isBacklogLimitReached(Share.DEFAULT)).isFalse();
    }

    @Test
    void newcomerDisplacesOnlyWaiterWithLowerRank() {
        Share noisyShare = new Share(0, "noisy");
        queue.addWaiter(noisyShare, "first", 100, 0);
        assertThat(queue.findDisplaceableWaiter(new Share(0, "quiet"))).isNull();
        assertThat(queue.findDisplaceableWaiter(new Share(1, "noisy"))).isEqualTo("first");

        queue.addWaiter(noisyShare, "second", 100, 0);

        assertThat(queue.findDisplaceableWaiter(new Share(0, "quiet"))).isEqualTo("first");
        assertThat(queue.findDisplaceableWaiter(noisyShare)).isNull();
        assertThat(queue.findDisplaceableWaiter(new Share(-1, "quiet"))).isNull();
    }
}
