package io.ratelimit.internal.telemetry.traffic;

import com.jayway.jsonpath.DocumentContext;
import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.Polling;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Instances that share one Redis prefix, with clocks that advance together. */
public final class TestCluster implements AutoCloseable {
    private final List<TestApp> instances = new ArrayList<>();

    public TestCluster(int instanceCount, String... properties) {
        String sharedProperties = String.join(
                "\n",
                ConsoleApps.EXPOSURE_PROPERTIES,
                ConsoleApps.buildSharedRedisProperties(RedisServer.getShared()),
                String.join("\n", properties));
        for (int i = 0; i < instanceCount; i++) {
            instances.add(Server.TOMCAT.start(List.of(), sharedProperties));
        }
    }

    public static String defineLimit(String limitName, String... attributes) {
        return Stream.of(attributes)
                .map(attribute -> "ratelimit.limits." + limitName + "." + attribute)
                .collect(Collectors.joining("\n"));
    }

    static DocumentContext readJson(TestApp app, String path) {
        return JsonPath.parse(
                app.getHttpClient().get("/actuator/ratelimits/" + path).body());
    }

    public TestApp getInstance(int index) {
        return instances.get(index);
    }

    List<TestApp> getInstances() {
        return instances;
    }

    public void advanceClocks(Duration duration) {
        instances.forEach(app -> app.getClock().advanceTime(duration));
    }

    /**
     * Reads {@code path} from the first instance. Until the response arrives, triggers the publication of statistics,
     * which otherwise runs every 5 s.
     */
    DocumentContext readJson(String path) {
        publishStatistics();
        CompletableFuture<DocumentContext> response =
                CompletableFuture.supplyAsync(() -> readJson(instances.getFirst(), path));
        Polling.waitUntil(() -> {
            publishStatistics();
            return response.isDone();
        });
        return response.join();
    }

    public void publishStatistics() {
        instances.stream()
                .filter(app -> app.getContext().isActive())
                .forEach(app -> app.getBean(TrafficAggregator.class).publishSnapshots());
    }

    @Override
    public void close() {
        instances.forEach(TestApp::close);
    }
}
