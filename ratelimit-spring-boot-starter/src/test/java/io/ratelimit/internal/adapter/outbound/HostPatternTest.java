package io.ratelimit.internal.adapter.outbound;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.config.ConfigValue;
import java.net.URI;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class HostPatternTest {
    @ParameterizedTest
    @CsvSource({
        "api.example.com, https://API.example.com./v1, true",
        "https://Api.Example.com/, http://api.example.com:81, true",
        "api.example.com, https://api.example.com.evil.test, false",
        "api.example.com, https://api.example.com@evil.test, false",
        "*.example.com, https://a.b.example.com, true",
        "*.example.com, https://example.com, false",
        "*.example.com, https://badexample.com, false",
        "*, https://any.test, true",
        "example.com:443, https://example.com, true",
        "example.com:443, http://example.com, false",
        "my_service:8080, http://my_service:8080/a, true",
        "my_service:8080, http://my_service:8081/a, false",
        "bücher.example, https://xn--bcher-kva.example, true",
        "[::1]:80, http://[0:0:0:0:0:0:0:1], true",
        "example.com, /relative, false"
    })
    void matchesPatternAgainstRequestHostAndPort(String pattern, URI url, boolean expectedMatch) {
        assertThat(HostPattern.parse(new ConfigValue(pattern, "hosts")).matches(HostPattern.extractHost(url), url))
                .isEqualTo(expectedMatch);
    }
}
