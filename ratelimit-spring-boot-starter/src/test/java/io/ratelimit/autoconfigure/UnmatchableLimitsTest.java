package io.ratelimit.autoconfigure;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests that startup fails for a limit that cannot work as configured, and succeeds for similar valid limits. */
class UnmatchableLimitsTest {

    private static TestApp startApp(String attribute) {
        return Server.TOMCAT.startSecuredApp(
                List.of(OrderController.class),
                "server.servlet.context-path=/shop",
                "ratelimit.limits.api.paths=/api/**",
                "ratelimit.limits.api.limit=1",
                "ratelimit.limits.api.window=1m",
                ("ratelimit.limits.api." + attribute).replace("; ", "\nratelimit.limits.api."));
    }

    @ParameterizedTest
    @CsvSource(delimiterString = "=>", quoteCharacter = '"', textBlock = """
            paths=/api/.*                                    => /api/**
            paths=^/api/(a|b)$                               => /api/**
            paths=/orders.*                                  => /orders/**
            exclude-paths=/api/public/[0-9]+                 => /api/public/**
            paths=/orders/:id                                => /orders/{id}
            paths=/shop/orders/**                            => Write /orders/**
            paths=/caf%C3%A9                                 => decoded
            condition=ip != '::1'                            => ipIn('::1')
            condition=ip != '10.0.0.0/8'                     => ipIn('10.0.0.0/8')
            condition=!{'127.0.0.1', 'localhost'}.contains(ip) => ipIn('::1', '10.0.0.0/8')
            condition=!'::1'.equals(ip)                      => ipIn('::1')
            condition=caller != 'admin'                      => user:<name>
            condition=user == 'anonymousUser' and ip != '' => null
            condition=ipIn('10.0.0')                         => CIDR
            key=user; stage=before-authentication            => Remove the stage
            """)
    void unmatchableLimitFailsStartupWithOriginAndFix(String attribute, String expectedFix) {
        assertThatThrownBy(() -> startApp(attribute).close())
                .satisfies(failure -> assertThat(NestedExceptionUtils.getMostSpecificCause(failure))
                        .hasMessageContainingAll("ratelimit.limits.api.", expectedFix));
    }

    @Test
    void validPathPatternsAndConditionsAreAccepted() {
        try (TestApp app = startApp(
                "paths=/api/**,/files/*.*,/report.*,/.well-known/**,/Products(1),/$metadata,/v1/a:b,/n/{id:[0-9]+}; "
                        + "condition=ip != '10.0.0.1' and ip != '2001:db8::/64' and ip != '' and caller != 'user:admin'; stage=before-authentication")) {
            assertThat(app.getHttpClient().collectStatuses(2, "/shop/n/7")).containsExactly(401, 429);
        }
    }

    @RestController
    static class OrderController {
        @GetMapping("/orders/{id}")
        public void getOrder() {}
    }
}
