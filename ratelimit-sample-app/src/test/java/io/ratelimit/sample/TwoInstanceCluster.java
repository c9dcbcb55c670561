package io.ratelimit.sample;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.BiFunction;
import java.util.stream.IntStream;

/** Two sample processes that share a dedicated Redis server. */
record TwoInstanceCluster(RedisServer redis, SampleProcess first, SampleProcess second) implements AutoCloseable {

    private static final int CLIENT_COUNT = 16;

    /**
     * Starts Redis and both processes, and waits until they are ready. Each element of {@code properties} has the form
     * {@code name=value}.
     */
    static TwoInstanceCluster start(String... properties) throws IOException {
        RedisServer redis = RedisServer.start();
        List<String> allProperties = new ArrayList<>(List.of(properties));
        allProperties.add("spring.profiles.active=redis");
        allProperties.add("spring.data.redis.url=redis://127.0.0.1:" + redis.getPort());
        TwoInstanceCluster cluster =
                new TwoInstanceCluster(redis, new SampleProcess(allProperties), new SampleProcess(allProperties));
        cluster.first.waitUntilReady();
        cluster.second.waitUntilReady();
        return cluster;
    }

    /**
     * Sends {@code requestCount} requests from concurrent clients, alternating between the two instances.
     * {@code requestSender} receives the index of each request. The replies are returned in index order.
     */
    List<Reply> sendConcurrentRequests(int requestCount, BiFunction<TestHttpClient, Integer, Reply> requestSender) {
        ExecutorService executor = Executors.newFixedThreadPool(CLIENT_COUNT);
        try {
            List<CompletableFuture<Reply>> replies = IntStream.range(0, requestCount)
                    .mapToObj(i -> CompletableFuture.supplyAsync(
                            () -> requestSender.apply((i % 2 == 0 ? first : second).getHttpClient(), i), executor))
                    .toList();
            return replies.stream().map(CompletableFuture::join).toList();
        } finally {
            executor.shutdownNow();
        }
    }

    @Override
    public void close() {
        first.close();
        second.close();
        redis.close();
    }
}
