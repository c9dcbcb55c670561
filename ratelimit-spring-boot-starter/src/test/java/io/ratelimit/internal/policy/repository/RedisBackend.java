package io.ratelimit.internal.policy.repository;

import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.store.redis.RedisStore;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import java.util.List;

final class RedisBackend extends RepositoryBackend.SharedBackend {
    static final String POLICIES_KEY = "test:{policies}";

    final RedisProcess redis = RedisProcess.startWith();

    @Override
    List<String> getProperties() {
        return List.of(
                "spring.data.redis.url=redis://" + redis.getAddress(),
                "ratelimit.redis.key-prefix=test:",
                "ratelimit.redis.timeout=10s");
    }

    @Override
    Repository openRepository() {
        RemoteBucketStore bucketStore = (RemoteBucketStore) startInstance("ratelimit.repository=memory")
                .getBean(RoutingBucketStore.class)
                .getBucketStore(StoreType.REDIS);
        return new RedisRepository((RedisStore) bucketStore.getDriver(), bucketStore.getKeyPrefix());
    }

    @Override
    void deleteAllData() {
        redis.runCommands(commands -> commands.flushall());
    }

    @Override
    void startOutage() {
        redis.kill();
    }

    /** Restarts Redis without its previous data. */
    @Override
    void endOutage() {
        redis.restart();
    }

    @Override
    void storeUnknownKind() {
        redis.runCommands(
                commands -> commands.zadd(POLICIES_KEY, 1, "2 RULE 1 x {}") + commands.zadd(POLICIES_KEY, -1, "1 0"));
    }

    @Override
    public void close() {
        super.close();
        redis.close();
    }
}
