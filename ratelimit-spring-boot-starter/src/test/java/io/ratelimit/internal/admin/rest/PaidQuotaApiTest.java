package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Tests that the management API neither discards usage nor reports fallback usage as the store's usage. */
class PaidQuotaApiTest extends ApiCases {
    @AutoClose
    private final FaultInjectingProxy proxy =
            new FaultInjectingProxy(RedisServer.getShared().getPort());

    PaidQuotaApiTest() throws IOException {}

    @Override
    List<String> getProperties() {
        return List.of(
                "spring.application.name=" + UUID.randomUUID(),
                "ratelimit.store=redis",
                "ratelimit.redis.timeout=5s",
                "ratelimit.redis.url=redis://127.0.0.1:" + proxy.getPort(),
                "ratelimit.limits.orders.limit=10",
                "ratelimit.limits.orders.window=1m");
    }

    @Test
    void checkResultDuringOutageIsMarkedLocal() throws IOException {
        assertThat(postCheck("alice", "{'resource': 'orders'}")).doesNotContainEntry("local", true);

        proxy.refuseConnections();
        app.waitUntilStoreIsDown();
        Map<String, Object> checkResult = postCheck("alice", "{'resource': 'orders'}");
        proxy.forwardConnections();
        app.waitUntilStoreIsUp();

        assertThat(checkResult).containsEntry("local", true);
    }

    @Test
    void rejectsWindowChangeOfRuntimeLimitWithLongWindow() {
        String policyTemplate = "{'resource': 'reports', 'limit': 100, 'windowSeconds': %d}";
        TestHttpClient.Reply createReply = sendApiRequest(
                "admin",
                "POST",
                "",
                policyTemplate.formatted(Duration.ofDays(30).toSeconds()));

        TestHttpClient.Reply updateReply = sendApiRequest(
                "admin", "PUT", "/" + readJsonObject(createReply, "$").get("id"), policyTemplate.formatted(60));

        assertThat(updateReply.status()).isEqualTo(400);
        assertThat(updateReply.body()).contains("usage would be discarded");
    }
}
