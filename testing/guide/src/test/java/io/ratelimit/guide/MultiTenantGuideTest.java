package io.ratelimit.guide;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.DocExample;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.NoSuchAlgorithmException;
import java.security.interfaces.RSAPrivateKey;
import java.security.interfaces.RSAPublicKey;
import java.time.Duration;
import java.time.Instant;
import java.util.Base64;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.io.DefaultResourceLoader;
import org.springframework.http.ResponseEntity;
import org.springframework.security.oauth2.jwt.Jwt;
import org.springframework.security.oauth2.jwt.JwtClaimsSet;
import org.springframework.security.oauth2.jwt.JwtEncoderParameters;
import org.springframework.security.oauth2.jwt.NimbusJwtEncoder;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Runs the configuration and the code of docs/multi-tenant.md, with signed tokens and a real Redis server. */
@ExtendWith(OutputCaptureExtension.class)
class MultiTenantGuideTest {
    private static KeyPair signingKeys;

    private final ManualTicker clock = new ManualTicker(Instant.parse("2027-01-15T00:00:00Z"));

    @RestController
    @EnableAutoConfiguration
    static class Application {
        @GetMapping("/api/{status}")
        ResponseEntity<Void> respondWithStatus(@PathVariable("status") int status) {
            return ResponseEntity.status(status).build();
        }
    }

    @BeforeAll
    static void generateSigningKeys() throws NoSuchAlgorithmException {
        signingKeys = KeyPairGenerator.getInstance("RSA").generateKeyPair();
    }

    private ConfigurableApplicationContext startApplication(Path directory) throws IOException {
        String yaml = Files.readString(Path.of("../../docs/multi-tenant.md"))
                .split("```yaml\n", -1)[1]
                .split("```", -1)[0];
        Path publicKeyFile = Files.writeString(
                directory.resolve("key.pem"),
                Base64.getEncoder().encodeToString(signingKeys.getPublic().getEncoded()));
        Class<?> billingClass = DocExample.compileExample("multi-tenant.md", "Billing", source -> source);
        return new SpringApplicationBuilder(
                        new DefaultResourceLoader(billingClass.getClassLoader()), Application.class, billingClass)
                .initializers(context -> context.getBeanFactory().registerSingleton("clock", clock))
                .properties(
                        "spring.config.location="
                                + Files.writeString(directory.resolve("application.yml"), yaml)
                                        .toUri(),
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "spring.data.redis.url=redis://127.0.0.1:"
                                + RedisServer.getShared().getPort(),
                        "ratelimit.redis.timeout=10s")
                .run(
                        "--spring.security.oauth2.resourceserver.jwt.issuer-uri=",
                        "--spring.security.oauth2.resourceserver.jwt.public-key-location=" + publicKeyFile.toUri());
    }

    private static String[] buildHeaders(String user, String org) {
        Jwt token = NimbusJwtEncoder.withKeyPair(
                        (RSAPublicKey) signingKeys.getPublic(), (RSAPrivateKey) signingKeys.getPrivate())
                .build()
                .encode(JwtEncoderParameters.from(
                        JwtClaimsSet.builder().subject(user).claim("org", org).build()));
        return new String[] {"Authorization", "Bearer " + token.getTokenValue()};
    }

    @Test
    void guideLimitsNotifiesAndInvoices(@TempDir Path directory, CapturedOutput output) throws IOException {
        try (ConfigurableApplicationContext context = startApplication(directory)) {
            TestHttpClient http = new TestHttpClient(
                    context.getEnvironment().getRequiredProperty("local.server.port", Integer.class));
            assertThat(http.collectStatuses(70, "/api/200", buildHeaders("carol", "globex")))
                    .filteredOn(status -> status == 429)
                    .hasSize(10);
            assertThat(http.collectStatuses(70, "/api/200", buildHeaders("monitor", "globex")))
                    .containsOnly(200);
            assertThat(http.collectStatuses(120, "/api/200", buildHeaders("alice", "acme")))
                    .containsOnly(200);
            assertThat(http.collectStatuses(120, "/api/200", buildHeaders("bob", "acme")))
                    .containsOnly(200);
            assertThat(http.get("/api/500", buildHeaders("bob", "acme")).status())
                    .isEqualTo(500);
            assertThat(http.get("/api/200").status()).isEqualTo(401);
            assertThat(http.get("/api/200", buildHeaders("dave", "")).status()).isEqualTo(401);
            assertThat(http.get("/api/500", buildHeaders("bob", "acme")).getHeader("X-RateLimit-Limit"))
                    .isEqualTo("6000");
            assertThat(http.get("/api/200", "X-Forwarded-For", "203.0.113.9").status())
                    .isEqualTo(403);

            clock.advanceTime(Duration.ofDays(20));

            assertThat(http.get("/billing/invoice", buildHeaders("alice", "acme"))
                            .body())
                    .contains(
                            "\"periodStart\":\"2027-01-01T00:00:00Z\"",
                            "\"calls\":240",
                            "\"extraCalls\":40",
                            "\"cents\":80");
            assertThat(http.get("/billing/invoice", buildHeaders("carol", "globex"))
                            .body())
                    .contains("\"calls\":60", "\"cents\":0");
            assertThat(context.getBean(LimitRegistry.class)
                            .findLimit("overload")
                            .getStatistics()
                            .allowedCount
                            .sum())
                    .isGreaterThan(240);
        }
        assertThat(output.getOut())
                .containsOnlyOnce("acme has used 80% of its 200 calls")
                .containsOnlyOnce("acme has used 100% of its 200 calls")
                .doesNotContain("globex has used", "shareBy failed");
    }
}
