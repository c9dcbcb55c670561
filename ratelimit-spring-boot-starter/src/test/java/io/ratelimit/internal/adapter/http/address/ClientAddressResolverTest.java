package io.ratelimit.internal.adapter.http.address;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.internal.config.InvalidLimitException;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.mock.env.MockEnvironment;

class ClientAddressResolverTest {

    @ParameterizedTest
    @CsvSource({
        "10.0.0.7, 10.0.0.7, 10.0.0.8",
        "' 10.0.0.0/8 ', 10.255.0.1, 11.0.0.1",
        "10.1.2.3/16, 10.1.9.9, 10.2.0.1",
        "10.0.0.0/255.255.0.0, 10.0.9.9, 10.1.0.1",
        "::1, 0:0:0:0:0:0:0:1, ::2",
        "[::1], [0:0:0:0:0:0:0:1], ::2",
        "FD00::/8, fd12::1%eth0, fe00::1",
        "::ffff:10.0.0.0/104, 10.1.1.1, 11.0.0.1",
        "10.0.0.7, ::ffff:10.0.0.7, ::ffff:10.0.0.8"
    })
    void trustsOnlyListedProxies(String trustedProxy, String trustedPeer, String untrustedPeer) {
        ClientAddressResolver addresses = createClientAddresses(List.of(trustedProxy), "none");

        assertThat(resolveClientIp(addresses, trustedPeer, List.of("203.0.113.1")))
                .isEqualTo("203.0.113.1");
        assertThat(resolveClientIp(addresses, untrustedPeer, List.of("203.0.113.1")))
                .isNotEqualTo("203.0.113.1");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {"localhost", "*", "10.*.*.*", "10.0.0", "10", "10.0.0.0/33", "10.0.0.1 10.0.0.2", "10.0.0.1:80"})
    void rejectsInvalidTrustedProxyEntryAndNamesIt(String trustedProxy) {
        assertThatThrownBy(() -> createClientAddresses(List.of(trustedProxy), "none"))
                .isInstanceOf(InvalidLimitException.class)
                .hasMessageContainingAll("ratelimit.trusted-proxies", trustedProxy);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            203.0.113.1:4711               | 203.0.113.1
            [2001:DB8::1]:4711             | 2001:db8::/64
            203.0.113.1, unknown, 10.0.0.2 | 10.0.0.2
            203.0.113.1, example.org       | 10.0.0.1
            203.0.113.1,                   | 10.0.0.1
            203.0.113.0/24                 | 10.0.0.1
            10.0.0.3, 10.0.0.2             | 10.0.0.3
            """)
    void parsesHeaderFromRightAndStopsAtMalformedEntry(String headerValue, String expectedClient) {
        ClientAddressResolver addresses = createClientAddresses(List.of("10.0.0.0/8"), "none");

        assertThat(resolveClientIp(addresses, "10.0.0.1", List.of(headerValue))).isEqualTo(expectedClient);
    }

    @Test
    void readsEveryLineOfForwardedForHeader() {
        ClientAddressResolver addresses = createClientAddresses(null, "framework");

        assertThat(resolveClientIp(addresses, "10.0.0.1", List.of("198.51.100.1", "203.0.113.1", "10.0.0.2")))
                .isEqualTo("203.0.113.1");
    }

    @Test
    void continuesFromRemoteIpValveAddressOnlyIfItIsTrusted() {
        ClientAddressResolver addresses = createClientAddresses(List.of("10.0.0.1"), "native");

        for (String valveAddress : List.of("10.0.0.1", "10.0.0.2")) {
            assertThat(addresses
                            .resolveClient(addresses.resolveOrigin(
                                    new Peer(valveAddress, Peer.RemoteIpValveResult.HEADER_APPLIED),
                                    headerName -> List.of("203.0.113.1")))
                            .ip())
                    .isEqualTo(valveAddress.endsWith("1") ? "203.0.113.1" : valveAddress);
        }
    }

    @Test
    void forgedHeaderPrefixDoesNotChangeClientAddress() {
        ClientAddressResolver addresses = new ClientAddressResolver(
                TrustedProxies.of(List.of("10.0.0.1"), "Forwarded", new MockEnvironment()), 64);
        String[] parts = {"\"", "\\", ",", ";", "for=", "198.51.100.1", "10.0.0.1", " ", "[", "]"};
        Random random = new Random(9);

        for (int i = 0; i < 2000; i++) {
            String forgedPrefix = random.ints(random.nextInt(8), 0, parts.length)
                    .mapToObj(partIndex -> parts[partIndex])
                    .collect(Collectors.joining());
            assertThat(resolveClientIp(
                            addresses,
                            "10.0.0.1",
                            List.of(forgedPrefix, "For=\"[2001:db8::1]:80\";host=\"a,for=198.51.100.1;b\"")))
                    .as(forgedPrefix)
                    .isEqualTo("2001:db8::/64");
        }
    }

    private static ClientAddressResolver createClientAddresses(List<String> trustedProxies, String strategy) {
        return new ClientAddressResolver(
                TrustedProxies.of(
                        trustedProxies,
                        null,
                        new MockEnvironment().withProperty("server.forward-headers-strategy", strategy)),
                64);
    }

    private static String resolveClientIp(
            ClientAddressResolver addresses, String peerAddress, List<String> headerLines) {
        return addresses
                .resolveClient(addresses.resolveOrigin(
                        new Peer(peerAddress, Peer.RemoteIpValveResult.NONE), headerName -> headerLines))
                .ip();
    }
}
