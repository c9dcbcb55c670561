package io.ratelimit.internal.store;

import static org.awaitility.Awaitility.await;

import io.lettuce.core.ScriptOutputType;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.internal.store.driver.CustomStoreDriver;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.memory.InMemoryBucketStore;
import io.ratelimit.internal.store.redis.RedisStoreFactory;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** A manual clock and the application instances that share one set of buckets. */
public final class StoreFixture implements AutoCloseable {

    /** The initial time of the clock. It is midnight UTC, so every fixed window starts at this time. */
    public static final Instant START = Instant.parse("2030-01-01T00:00:00Z");

    private static LettuceConnectionFactory sharedConnectionFactory;

    public final ManualTicker ticker = new ManualTicker(START);
    public final String keyPrefix = "test:" + UUID.randomUUID() + ":";
    private final List<LimiterTestApp> apps = new ArrayList<>();
    private Function<LimitRegistry, BucketStore> storeFactory;

    private StoreFixture() {}

    public static StoreFixture createInMemory(long maxKeys) {
        StoreFixture fixture = new StoreFixture();
        BucketStore store = new InMemoryBucketStore(CacheBudget.ofKeys(maxKeys), fixture.ticker);
        fixture.storeFactory = limits -> store;
        return fixture;
    }

    public static StoreFixture createOnRedis() {
        StoreFixture fixture = new StoreFixture();
        fixture.storeFactory = createRedisStoreFactory(fixture.keyPrefix, fixture.ticker);
        return fixture;
    }

    /** Returns a factory for stores on the shared Redis server, with a timeout long enough for a loaded machine. */
    public static synchronized Function<LimitRegistry, BucketStore> createRedisStoreFactory(
            String keyPrefix, Ticker ticker) {
        if (sharedConnectionFactory == null) {
            sharedConnectionFactory = new LettuceConnectionFactory(
                    "127.0.0.1", RedisServer.getShared().getPort());
        }
        return createRedisStoreFactory(
                sharedConnectionFactory, new RemoteStoreOptions(keyPrefix, Duration.ofSeconds(10), 100_000), ticker);
    }

    public static Function<LimitRegistry, BucketStore> createRedisStoreFactory(
            RedisConnectionFactory factory, RemoteStoreOptions options, Ticker ticker) {
        return limits -> RemoteBucketStore.open(
                RedisStoreFactory.fromConnectionFactory(factory, options), options, ticker, limits);
    }

    /** Creates a fixture in which each instance gets a separate driver from {@code driverFactory}. */
    public static StoreFixture createWithDrivers(Function<RemoteStoreOptions, StoreDriver> driverFactory) {
        StoreFixture fixture = new StoreFixture();
        RemoteStoreOptions options = new RemoteStoreOptions(fixture.keyPrefix, Duration.ofSeconds(10), 100_000);
        fixture.storeFactory =
                limits -> RemoteBucketStore.open(driverFactory.apply(options), options, fixture.ticker, limits);
        return fixture;
    }

    /** Creates a fixture whose instances access {@code store} only through the {@link RateLimitStore} interface. */
    public static StoreFixture createOnStore(RateLimitStore store) {
        StoreFixture fixture = new StoreFixture();
        RemoteStoreOptions options = new RemoteStoreOptions(fixture.keyPrefix, Duration.ofSeconds(10), 100_000);
        fixture.storeFactory =
                limits -> RemoteBucketStore.open(new CustomStoreDriver(store), options, fixture.ticker, limits);
        return fixture;
    }

    public LimiterTestApp startInstance() {
        LimiterTestApp app = LimiterTestApp.create(ticker, storeFactory);
        apps.add(app);
        return app;
    }

    /** Starts an instance with one limit, named {@code api}. */
    public LimiterTestApp startInstance(Algorithm algorithm, long limit, String window) {
        return startInstance().defineLimit("api", algorithm, limit, window);
    }

    /** Advances the clock to {@code offsetMillis} after {@link #START}. */
    public void advanceClockTo(long offsetMillis) {
        ticker.advanceTime(Duration.between(Ticker.instant(ticker.now()), START.plusMillis(offsetMillis)));
    }

    /** Returns the stored value of the only bucket that the limit {@code api} has in Redis. */
    public byte[] readStoredBytes() {
        String hex = RedisServer.getShared()
                .runCommands(redis -> redis.eval(
                        "return (redis.call('GET', KEYS[1]):gsub('.', function(c) return string.format('%02x', c:byte()) end))",
                        ScriptOutputType.VALUE, redis.keys(keyPrefix + "api:*").get(0)));
        return HexFormat.of().parseHex(hex);
    }

    /** Waits until the clock has {@code expectedCount} pending timers, one for each waiting call. */
    public void awaitWaiterCount(int expectedCount) {
        await().pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(2))
                .until(() -> ticker.getPendingTimerCount() == expectedCount);
    }

    /** Runs {@code call} {@code callCount} times on 16 threads, and returns the number of allowed calls. */
    public static int countAllowedInParallel(int callCount, IntPredicate call) throws Exception {
        ExecutorService executor = Executors.newFixedThreadPool(16);
        try {
            List<Callable<Boolean>> tasks = IntStream.range(0, callCount)
                    .<Callable<Boolean>>mapToObj(i -> () -> call.test(i))
                    .toList();
            int allowedCount = 0;
            for (Future<Boolean> resultFuture : executor.invokeAll(tasks)) {
                allowedCount += resultFuture.get() ? 1 : 0;
            }
            return allowedCount;
        } finally {
            executor.shutdownNow();
        }
    }

    @Override
    public void close() {
        apps.forEach(LimiterTestApp::close);
    }
}
