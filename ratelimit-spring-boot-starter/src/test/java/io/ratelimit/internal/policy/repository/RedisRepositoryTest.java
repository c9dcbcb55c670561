package io.ratelimit.internal.policy.repository;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.internal.policy.replication.Replica;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.core.io.ClassPathResource;

class RedisRepositoryTest extends SharedRepositorySuite<RedisBackend> {
    @Override
    RedisBackend createBackend() {
        return new RedisBackend();
    }

    @Override
    void storeFirstFormat() throws IOException {
        new ClassPathResource("stored/policies.tsv")
                .getContentAsString(UTF_8)
                .lines()
                .map(line -> line.split("\t"))
                .forEach(member -> backend.redis.runCommands(
                        redis -> redis.zadd(RedisBackend.POLICIES_KEY, Double.parseDouble(member[0]), member[1])));
    }

    @Test
    void outOfMemoryRedisRejectsWriteAtomically() {
        Repository repository = backend.openRepository();
        Replica replica = createReplica(repository);
        writeEntries(replica, createPolicyEntries(1));
        backend.redis.runCommands(redis -> redis.configSet("maxmemory", "1"));

        assertThatThrownBy(() -> replica.writeEntries(List.of(new Entry("p0", Entry.Kind.DELETED, 2, "{}"))))
                .hasStackTraceContaining("OOM");

        assertThat(readAllEntries(repository)).isEqualTo(createPolicyEntries(1));
        assertThat(backend.redis.<Long>runCommands(redis -> redis.ttl(RedisBackend.POLICIES_KEY)))
                .isEqualTo(-1);
    }
}
