package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.Servers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@ExtendWith(OutputCaptureExtension.class)
@Tag("slow")
class SecuredRedisTest {
    /** The minimal ACL that the bucket store needs on a Redis database other than 0. */
    private static final String USER_ACL =
            "user limiter on >right-password ~ratelimit:* +evalsha +eval +time +mget +set +del"
                    + " +zadd +zrem +zrange +zrangebyscore +zremrangebyscore +pexpire +select";

    private static RedisTestInstances startWithPassword(RedisProcess redis, String password) {
        return new RedisTestInstances(
                "spring.data.redis.host=127.0.0.1",
                "spring.data.redis.port=" + redis.getPort(),
                "spring.data.redis.username=limiter",
                "spring.data.redis.password=" + password,
                "spring.data.redis.database=3");
    }

    @Test
    void leastPrivilegeUserCountsInConfiguredDatabase() throws Exception {
        try (RedisProcess redis = RedisProcess.startWith(USER_ACL)) {
            try (RedisTestInstances instances = startWithPassword(redis, "right-password")) {
                instances.assertCountsExactly();
                instances.acquirePermit(0, "tight", "a");
                assertThat(instances.getApp(1).limiter().reset("tight", "a")).isTrue();
                assertThat(instances.getApp(1).store().getStatus().instanceCount())
                        .isEqualTo(2);
            }
            assertThat(redis.<String>runCommands(commands -> commands.info("keyspace")))
                    .contains("db3:")
                    .doesNotContain("db0:");
            // Lettuce's handshake sends CLIENT commands, and continues if they are denied.
            assertThat(redis.<List<Map<String, Object>>>runCommands(commands -> commands.aclLog()))
                    .allMatch(denial -> denial.get("object").toString().startsWith("client"));
        }
    }

    @Test
    void clusterAclPermitsTopologyReadsAndRedirects() throws Exception {
        try (RedisCluster cluster = RedisCluster.start(USER_ACL + " -select +cluster|nodes +info +asking");
                RedisTestInstances instances = new RedisTestInstances(
                        "spring.data.redis.cluster.nodes=" + cluster.getNodeAddresses(),
                        "spring.data.redis.username=limiter",
                        "spring.data.redis.password=right-password")) {
            instances.assertCountsExactly();
            cluster.migrateSlot(instances.buildRedisKey("tight", "a"), () -> instances.acquirePermit(0, "tight", "a"));
            assertThat(instances.getApp(1).getRemaining("tight", "a")).isEqualTo(RedisTestInstances.LOW_LIMIT - 2);
        }
    }

    @Test
    void masterReplicaAclPermitsRoleQueries() throws Exception {
        try (RedisProcess redis = RedisProcess.startWith(USER_ACL + " -select +role +ping");
                RedisTestInstances instances = new RedisTestInstances(
                        "spring.data.redis.masterreplica.nodes=" + redis.getAddress(),
                        "spring.data.redis.username=limiter",
                        "spring.data.redis.password=right-password")) {
            instances.assertCountsExactly();
        }
    }

    @Test
    void wrongPasswordFailsStartupAndIsNotLogged(CapturedOutput output) throws Exception {
        try (RedisProcess redis = RedisProcess.startWith(USER_ACL)) {
            assertThatThrownBy(() -> startWithPassword(redis, "other-password"))
                    .hasMessageContaining("WRONGPASS")
                    .hasMessageNotContaining("other-password");
            assertThat(output).doesNotContain("other-password");
        }
    }

    @Test
    void connectsWithMutualTlsFromSslBundle(@TempDir Path directory) throws Exception {
        generateCertificate(directory);
        Path certificateFile = directory.resolve("certificate.pem");
        Path privateKeyFile = directory.resolve("key.pem");
        int port = Servers.findFreePort();
        try (RedisProcess redis = RedisProcess.startWith(
                "tls-port " + port,
                "tls-cert-file " + certificateFile,
                "tls-key-file " + privateKeyFile,
                "tls-ca-cert-file " + certificateFile)) {
            String hostProperty = "spring.data.redis.host=127.0.0.1";
            try (RedisTestInstances instances = new RedisTestInstances(
                    hostProperty,
                    "spring.data.redis.port=" + port,
                    "spring.data.redis.ssl.bundle=redis",
                    "spring.ssl.bundle.pem.redis.keystore.certificate=file:" + certificateFile,
                    "spring.ssl.bundle.pem.redis.keystore.private-key=file:" + privateKeyFile,
                    "spring.ssl.bundle.pem.redis.truststore.certificate=file:" + certificateFile)) {
                instances.assertCountsExactly();
                assertThat(redis.<Long>runCommands(commands -> commands.dbsize()))
                        .isPositive();
            }
        }
    }

    private static void generateCertificate(Path directory) throws Exception {
        String keytool =
                Path.of(System.getProperty("java.home"), "bin", "keytool").toString();
        Servers.runCommand(
                List.of(
                        keytool,
                        "-genkeypair",
                        "-alias",
                        "redis",
                        "-keyalg",
                        "RSA",
                        "-dname",
                        "CN=redis",
                        "-ext",
                        "san=ip:127.0.0.1",
                        "-keystore",
                        "store.p12",
                        "-storepass",
                        "changeit"),
                directory);
        char[] password = "changeit".toCharArray();
        KeyStore keyStore = KeyStore.getInstance(directory.resolve("store.p12").toFile(), password);
        Files.writeString(
                directory.resolve("certificate.pem"),
                encodePem("CERTIFICATE", keyStore.getCertificate("redis").getEncoded()));
        Files.writeString(
                directory.resolve("key.pem"),
                encodePem("PRIVATE KEY", keyStore.getKey("redis", password).getEncoded()));
    }

    private static String encodePem(String type, byte[] content) {
        return "-----BEGIN " + type + "-----\n" + Base64.getMimeEncoder().encodeToString(content) + "\n-----END " + type
                + "-----\n";
    }
}
