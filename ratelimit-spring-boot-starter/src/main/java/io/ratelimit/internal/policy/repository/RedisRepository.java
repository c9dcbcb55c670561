package io.ratelimit.internal.policy.repository;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.store.redis.RedisStore;
import io.ratelimit.internal.store.redis.Script;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.data.domain.Page;

/**
 * Stores entries in one sorted set, scored by revision. With a single key, Redis cannot evict only a part of the log.
 */
public final class RedisRepository implements Repository {
    private static final Logger log = LoggerFactory.getLogger(RedisRepository.class);
    private static final Script SCRIPT = new Script(RedisRepository.class, "policies.lua");

    private static final Pattern ENTRY_PATTERN =
            Pattern.compile("1 (POLICY|DELETED|RECEIPT) (\\d{1,18}) (\\S+) (.*)", Pattern.DOTALL);

    private final RedisStore redis;
    private final String key;

    public RedisRepository(RedisStore redis, String keyPrefix) {
        this.redis = redis;
        this.key = keyPrefix + "{policies}";
    }

    @Override
    public String getType() {
        return "redis";
    }

    @Override
    public @Nullable String getDurabilityWarning() {
        String evictionPolicy = redis.getEvictionPolicy();
        return evictionPolicy.startsWith("allkeys")
                ? "Redis may evict this policy (maxmemory-policy " + evictionPolicy
                        + "), and only a running instance could restore it."
                        + " For durable storage, set ratelimit.repository: jdbc"
                : null;
    }

    @Override
    public Page readPageAfter(long revision) {
        List<String> reply =
                redis
                        .runScript(SCRIPT, key, List.of("since", Long.toString(revision), Integer.toString(PAGE_SIZE)))
                        .stream()
                        // Dragonfly returns scores as numbers, where Redis returns text.
                        .map(value -> value instanceof byte[] bytes ? new String(bytes, UTF_8) : value.toString())
                        .toList();
        String[] headFields = reply.get(0).split(" ", 2);
        List<Entry> entries = new ArrayList<>();
        long lastRevision = revision;
        for (int i = 1; i < reply.size(); i += 2) {
            Matcher matcher = ENTRY_PATTERN.matcher(reply.get(i));
            lastRevision = Long.parseLong(reply.get(i + 1));
            if (matcher.matches()) {
                entries.add(new Entry(
                        matcher.group(3),
                        Entry.Kind.valueOf(matcher.group(1)),
                        Long.parseLong(matcher.group(2)),
                        matcher.group(4)));
            } else {
                log.warn("A stored policy cannot be read, and is skipped: revision={}", lastRevision);
            }
        }
        return Page.of(
                new Head(Long.parseLong(headFields[0]), Long.parseLong(headFields[1])),
                entries,
                reply.size() / 2,
                lastRevision);
    }

    @Override
    public boolean appendEntries(
            Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
        List<String> arguments = new ArrayList<>(List.of(
                "append", encodeHead(expectedHead), encodeHead(newHead), Integer.toString(removedEntries.size())));
        removedEntries.forEach(entry -> arguments.add(encodeEntry(entry)));
        addedEntries.forEach(entry -> arguments.add(encodeEntry(entry)));
        return redis.runScript(SCRIPT, key, arguments).getFirst().equals(1L);
    }

    private static String encodeHead(Head head) {
        return head.revision() + " " + head.digest();
    }

    private static String encodeEntry(Entry entry) {
        return "1 " + entry.kind() + " " + entry.version() + " " + entry.id() + " " + entry.body();
    }
}
