package io.ratelimit.internal.definition.access;

import static org.assertj.core.api.Assertions.assertThat;

import inet.ipaddr.IPAddress;
import io.ratelimit.Contexts;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.platform.net.Addresses;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

/** Compares a list with a linear search of its entries, for random overlapping blocks that expire or are removed. */
class AccessListPropertyTest {
    private record ListedBlock(AccessEntry entry, String sourceId, long expiresAt) {}

    private static String generateAddress(SplittableRandom random) {
        return random.nextBoolean()
                ? "10.0." + random.nextInt(2) + "." + random.nextInt(32)
                : "2001:db8::" + random.nextInt(2) + ":" + random.nextInt(20);
    }

    @Test
    void listMatchesLinearSearch() {
        SplittableRandom random = new SplittableRandom(1);
        ManualTicker clock = new ManualTicker(Contexts.START_TIME);
        AccessList list = new AccessList("test");
        List<ListedBlock> blocks = new ArrayList<>();
        Set<Boolean> seenResults = new HashSet<>();
        for (int step = 0; step < 3000; step++) {
            if (blocks.size() < 5 + random.nextInt(20)) {
                IPAddress address = Addresses.parse(generateAddress(random));
                String text = address.toPrefixBlock(address.getBitCount() - random.nextInt(10))
                        .toCanonicalString();
                ListedBlock block = new ListedBlock(
                        AccessEntry.parse(new ConfigValue(text, "test")),
                        "source" + step,
                        clock.now() + random.nextInt(100));
                blocks.add(block);
                list.addEntry(block.entry(), block.sourceId(), block.expiresAt());
            } else {
                ListedBlock block = blocks.remove(random.nextInt(blocks.size()));
                list.removeEntry(block.entry(), block.sourceId());
            }
            clock.advanceTime(Duration.ofNanos(1));
            String address = generateAddress(random);
            boolean expected = blocks.stream()
                    .anyMatch(block -> clock.now() < block.expiresAt()
                            && block.entry().block().contains(Addresses.parse(address)));
            assertThat(list.containsCaller(address, null, clock))
                    .as("step=%d", step)
                    .isEqualTo(expected);
            seenResults.add(expected);
        }
        assertThat(seenResults).hasSize(2);
    }
}
