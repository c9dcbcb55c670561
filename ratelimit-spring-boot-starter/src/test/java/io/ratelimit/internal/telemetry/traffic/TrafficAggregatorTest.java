package io.ratelimit.internal.telemetry.traffic;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.jayway.jsonpath.DocumentContext;
import com.jayway.jsonpath.JsonPath;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.definition.LimitRegistry;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Tests the aggregation of top callers, and which information the published statistics expose. */
@Tag("slow")
class TrafficAggregatorTest {

    private static String buildLimitProperties(String limitName, String algorithm, int permitCount, String mode) {
        return Stream.of("limit=" + permitCount, "window=1m", "algorithm=" + algorithm, "mode=" + mode)
                .map(attribute -> "ratelimit.limits." + limitName + "." + attribute)
                .collect(Collectors.joining("\n"));
    }

    private static DocumentContext readJson(TestApp app, String path) {
        return JsonPath.parse(
                app.getHttpClient().get("/actuator/ratelimits/" + path).body());
    }

    @Test
    void findsExactTopTenCallersAcrossThreeInstances() {
        try (TestCluster cluster = new TestCluster(
                3,
                buildLimitProperties("api", "fixed-window", 100, "shadow"),
                TestCluster.defineLimit("api", "store=memory", "show-key=true"))) {
            int[] callCounts = new int[15_000];
            Random random = new Random(1);
            for (int callIndex = 0; callIndex < 300_000; callIndex++) {
                int callerIndex = (int) Math.pow(callCounts.length, random.nextDouble()) - 1;
                callCounts[callerIndex]++;
                cluster.getInstance(random.nextInt(3))
                        .createRequest("api", "c" + callerIndex)
                        .tryAcquire();
                if (callIndex % 1000 == 0) {
                    cluster.advanceClocks(Duration.ofSeconds(1));
                }
            }
            assertThat(cluster.readJson("api/callers").<List<String>>read("$.heaviest[*].key"))
                    .isEqualTo(IntStream.range(0, callCounts.length)
                            .boxed()
                            .sorted(Comparator.comparing(callerIndex -> -callCounts[callerIndex]))
                            .limit(10)
                            .map(callerIndex -> "c" + callerIndex)
                            .toList());
        }
    }

    @Test
    void findsSteadyTopCallerAbsentFromPerMinuteRankings() {
        try (TestCluster cluster = new TestCluster(
                1,
                buildLimitProperties("api", "fixed-window", 5, "enforce"),
                TestCluster.defineLimit("api", "store=memory", "show-key=true"))) {
            for (int minute = 0; minute < 8; minute++) {
                for (int callerIndex = 0; callerIndex < 60; callerIndex++) {
                    cluster.getInstance(0).countAllowed(5, "api", minute + "-" + callerIndex);
                }
                cluster.getInstance(0).countAllowed(3, "api", "steady");
                cluster.advanceClocks(Duration.ofMinutes(1));
            }
            assertThat(cluster.readJson("api/callers").<Map<String, Object>>read("$.heaviest[0]"))
                    .containsEntry("key", "steady")
                    .containsEntry("calls", 24);
        }
    }

    @Test
    void publishesKeysOnlyWhenShowKeyIsEnabled() {
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                ConsoleApps.EXPOSURE_PROPERTIES,
                ConsoleApps.buildSharedRedisProperties(RedisServer.getShared()),
                buildLimitProperties("hidden", "token-bucket", 1, "enforce"),
                buildLimitProperties("shown", "token-bucket", 1, "enforce"),
                "ratelimit.limits.shown.show-key=true")) {
            for (String key : List.of("alice", "alice", "a".repeat(100))) {
                app.getBean(RateLimiter.class).tryAcquire("hidden", key);
                app.getBean(RateLimiter.class).tryAcquire("shown", key);
            }
            app.getBean(TrafficAggregator.class).publishSnapshots();
            String instanceId = readJson(app, "_fleet").read("$.instances[0].id");
            Function<String, List<String>> readPublishedKeys = limitName -> TrafficSnapshotCodec.readSnapshots(
                            app.getBean(io.ratelimit.internal.store.BucketStore.class)
                                    .getKeyValueStore(),
                            List.of(TrafficSnapshotCodec.buildCallersKey(
                                    instanceId, app.getBean(LimitRegistry.class).findLimit(limitName))),
                            TrafficSnapshotCodec.CallersSnapshot.class)
                    .stream()
                    .flatMap(publishedCallers -> Stream.concat(
                            publishedCallers.heaviest().stream(), publishedCallers.mostRefused().stream()))
                    .map(TopCallers.Caller::key)
                    .toList();
            assertThat(readPublishedKeys.apply("hidden")).containsExactly(null, null, null);
            assertThat(readPublishedKeys.apply("shown"))
                    .containsExactlyInAnyOrder("alice", "a".repeat(64) + "…", "alice");

            app.getClock().advanceTime(Duration.ofMinutes(11));
            assertThat(readJson(app, "shown/callers").<List<?>>read("$.heaviest"))
                    .isEmpty();
            assertThat(readJson(app, "_fleet").<Integer>read("$.limits.shown.refused[48]"))
                    .isOne();
        }
    }

    @Test
    void sizingExcludesCallsBeforeWindowChange() {
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                ConsoleApps.EXPOSURE_PROPERTIES,
                buildLimitProperties("api", "token-bucket", 100, "shadow"),
                "ratelimit.limits.api.burst=10")) {
            IntStream.range(0, 20).forEach(_ -> app.getBean(RateLimiter.class).tryAcquire("api", "alice"));
            assertThat(readJson(app, "api/sizing").<Integer>read("$.calls")).isEqualTo(20);

            app.getHttpClient().sendRequest("POST", "/actuator/ratelimits/api", "{\"window\": \"10s\"}");
            app.getClock().advanceTime(Duration.ofMinutes(1));
            app.getBean(RateLimiter.class).tryAcquire("api", "alice");
            assertThat(readJson(app, "api/sizing").<Integer>read("$.calls")).isOne();
        }
    }

    @Test
    void listsTopCallersWhenTrafficIsUniform() {
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                ConsoleApps.EXPOSURE_PROPERTIES,
                buildLimitProperties("api", "fixed-window", 0, "enforce"))) {
            IntStream.range(0, 40_000)
                    .forEach(callerIndex -> app.getBean(RateLimiter.class).tryAcquire("api", callerIndex));
            assertThat(readJson(app, "api/callers").<List<Integer>>read("$.mostRefused[*].calls"))
                    .hasSize(10)
                    .containsOnly(1);
            assertThat(readJson(app, "api/sizing").<Integer>read("$.histogram[0].callers"))
                    .isCloseTo(40_000, withinPercentage(10));
        }
    }

    @Test
    void collectsNoStatisticsUnlessConsoleIsExposed() {
        try (TestApp app = Server.TOMCAT.start(List.of(), "management.endpoints.web.exposure.include=ratelimits")) {
            assertThat(app.getContext().getBeanNamesForType(TrafficAggregator.class))
                    .isEmpty();
            assertThat(app.getHttpClient().get("/actuator/ratelimits-console").status())
                    .isEqualTo(404);
            assertThat(app.getHttpClient().get("/actuator/ratelimits/_fleet").body())
                    .contains("Nothing is gathered");
        }
    }
}
