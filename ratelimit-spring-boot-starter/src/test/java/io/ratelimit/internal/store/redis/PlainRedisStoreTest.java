package io.ratelimit.internal.store.redis;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StoreSuite;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.time.Duration;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Runs the store tests on Redis through the public {@code RateLimitStore} interface, without driver hints. */
@Tag("slow")
class PlainRedisStoreTest extends StoreSuite {
    private static RedisStore store;

    PlainRedisStoreTest() {
        super(StoreFixture.createOnStore(store));
    }

    @BeforeAll
    static void connectStore() {
        store = RedisStoreFactory.fromConnectionFactory(
                new LettuceConnectionFactory(
                        "127.0.0.1", RedisServer.getShared().getPort()),
                new RemoteStoreOptions("test:", Duration.ofSeconds(10), 1));
        store.connect().join();
    }

    @AfterAll
    static void closeStore() {
        store.close();
    }
}
