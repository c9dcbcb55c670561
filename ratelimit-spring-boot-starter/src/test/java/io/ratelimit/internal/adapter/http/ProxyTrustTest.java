package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests client address resolution on cloud platforms and behind public load balancers. */
@ExtendWith(OutputCaptureExtension.class)
class ProxyTrustTest {
    private static final String FORWARDED_FOR = "X-Forwarded-For";
    private static final String KUBERNETES_PROPERTY = "spring.main.cloud-platform=kubernetes";
    private static final String LIMIT_PROPERTIES = """
            ratelimit.limits.api.paths=/**
            ratelimit.limits.api.limit=1
            ratelimit.limits.api.window=1h
            """;

    private static List<Integer> getStatusesForHeaderValues(TestApp app, String headerName, String... headerValues) {
        return Stream.of(headerValues)
                .map(value -> app.getHttpClient().get("/", headerName, value).status())
                .toList();
    }

    @ParameterizedTest
    @EnumSource
    void noForwardedAddressIsTrustedWhenTrustedProxiesIsNone(Server server) {
        try (TestApp app = server.start(
                List.of(WebCases.WildcardController.class),
                LIMIT_PROPERTIES,
                KUBERNETES_PROPERTY,
                "ratelimit.trusted-proxies=none")) {
            assertThat(getStatusesForHeaderValues(app, FORWARDED_FOR, "203.0.113.1", "203.0.113.2", "10.0.0.3"))
                    .containsExactly(200, 429, 429);
        }
    }

    @Test
    void loginGuardRequiresTrustedProxiesEvenOnDetectedPlatform() {
        assertThatThrownBy(() -> Server.TOMCAT
                        .startSecuredApp(List.of(), KUBERNETES_PROPERTY, "ratelimit.login.enabled=true")
                        .close())
                .hasStackTraceContaining("ratelimit.trusted-proxies");
    }

    /** Sends the load balancer's address as the last header entry, because the loopback peer is a trusted proxy. */
    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void warnsOnceAboutUnlistedPublicLoadBalancer(Server server, CapturedOutput output) {
        try (TestApp app =
                server.start(List.of(WebCases.WildcardController.class), LIMIT_PROPERTIES, KUBERNETES_PROPERTY)) {
            getStatusesForHeaderValues(
                    app,
                    FORWARDED_FOR,
                    "203.0.113.1, 198.51.100.9",
                    "203.0.113.2, 198.51.100.9",
                    "203.0.113.3, 198.51.100.9");
            getStatusesForHeaderValues(app, FORWARDED_FOR, "192.0.2.66, 203.0.113.50", "192.0.2.66, 203.0.113.50");

            assertThat(output.getOut())
                    .containsOnlyOnce("ratelimit.trusted-proxies")
                    .containsPattern("ratelimit.trusted-proxies.*198.51.100.9");
        }
    }

    @Test
    void parsesCloudFrontViewerAddressWithPortAndNoBrackets() {
        String headerName = "CloudFront-Viewer-Address";
        try (TestApp app = Server.TOMCAT.start(
                List.of(WebCases.WildcardController.class),
                LIMIT_PROPERTIES,
                "ratelimit.limits.api.key=address",
                "ratelimit.trusted-proxies=127.0.0.1",
                "ratelimit.client-address-header=" + headerName)) {
            assertThat(getStatusesForHeaderValues(
                            app,
                            headerName,
                            "2001:db8:1:2:3:4:5:6:46532",
                            "2001:db8:2::1:46532",
                            "2001:db8:3::1:443",
                            "203.0.113.7:443"))
                    .containsOnly(200);
            assertThat(getStatusesForHeaderValues(
                            app,
                            headerName,
                            "2001:db8:1:2:3:4:5:6:1024",
                            "2001:db8:2::1:1024",
                            "2001:db8:3::1:50000",
                            "203.0.113.7:50000"))
                    .containsOnly(429);
        }
    }
}
