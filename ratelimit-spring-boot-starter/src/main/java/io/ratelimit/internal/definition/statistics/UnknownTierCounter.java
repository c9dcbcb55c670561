package io.ratelimit.internal.definition.statistics;

import io.ratelimit.internal.platform.json.Json;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.StringUtils;

/** Counts the undeclared tier names that a limit receives, and logs each name once. */
public final class UnknownTierCounter {
    private static final Logger log = LoggerFactory.getLogger(UnknownTierCounter.class);

    /** A tier may come from a request header, so the number of names and their length are bounded. */
    private static final int MAX_NAMES = 20;

    private static final int MAX_NAME_LENGTH = 64;
    private static final String OVERFLOW_NAME = "(other)";

    private final Map<String, LongAdder> countsByName = new ConcurrentHashMap<>();

    public void recordName(String limitName, String tier) {
        String truncatedName = StringUtils.truncate(tier, MAX_NAME_LENGTH);
        String name = countsByName.size() < MAX_NAMES || countsByName.containsKey(truncatedName)
                ? truncatedName
                : OVERFLOW_NAME;
        LongAdder lookupCount = countsByName.computeIfAbsent(name, _ -> {
            log.warn(
                    "The tier is not declared, so the base limit applies: limit={} tier={}",
                    limitName,
                    Json.write(name));
            return new LongAdder();
        });
        lookupCount.increment();
    }

    /** Returns the number of lookups for each unknown tier name. */
    public Map<String, Long> getCounts() {
        Map<String, Long> counts = new TreeMap<>();
        countsByName.forEach((name, lookupCount) -> counts.put(name, lookupCount.sum()));
        return counts;
    }
}
