package io.ratelimit.internal.adapter.outbound;

import static java.util.Objects.requireNonNullElse;

import inet.ipaddr.IPAddress;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.net.Addresses;
import java.net.IDN;
import java.net.URI;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.web.util.UriComponents;
import org.springframework.web.util.UriComponentsBuilder;

/**
 * A parsed entry of a limit's {@code hosts}.
 *
 * @param name the host name in lower case; for a wildcard pattern, the suffix after the {@code *}
 * @param port the port number, or -1 to match any port
 */
record HostPattern(String name, boolean wildcard, int port) {
    private static final Pattern HOST_SYNTAX = Pattern.compile(
            "(?i)(?:https?://)?(?:(\\*)|(\\*\\.)?([\\p{L}\\p{N}_-]+(?:\\.[\\p{L}\\p{N}_-]+)*)\\.?|(\\[[\\p{XDigit}:.]+]))(?::(\\d{1,5}))?/?");

    static HostPattern parse(ConfigValue hostValue) {
        Matcher matcher = HOST_SYNTAX.matcher(hostValue.text());
        int port = hostValue.text().length() > 300 || !matcher.matches()
                ? 0
                : matcher.group(5) == null ? -1 : Integer.parseInt(matcher.group(5));
        if (port == 0 || port > 65_535) {
            throw hostValue.createInvalidException(
                    "which is not a host",
                    "Write api.example.com or *.example.com, optionally with a port. A path goes in paths");
        }
        if (matcher.group(1) != null) {
            return new HostPattern("", true, port);
        }
        try {
            String name = normalizeHost(matcher.group(4) != null ? matcher.group(4) : IDN.toASCII(matcher.group(3)));
            return matcher.group(2) == null
                    ? new HostPattern(name, false, port)
                    : new HostPattern("." + name, true, port);
        } catch (IllegalArgumentException e) {
            throw hostValue.createInvalidException(
                    "which is not a host", "Write the host name as it appears in the URL");
        }
    }

    /** Returns the normalized host of {@code url}, or an empty string if the URL has no host. */
    static String extractHost(URI url) {
        return normalizeHost(
                url.getHost() != null
                        ? url.getHost()
                        : requireNonNullElse(parseLenientUri(url).getHost(), ""));
    }

    /**
     * Parses {@code url} with Spring's lenient parser. {@link URI} reports no host or port if the host name contains an
     * underscore, although HTTP clients accept such names.
     */
    private static UriComponents parseLenientUri(URI url) {
        return UriComponentsBuilder.fromUriString(url.toString()).build();
    }

    private static String normalizeHost(String host) {
        if (host.startsWith("[")) {
            IPAddress address = Addresses.parseCidrBlock(host);
            return address == null ? host : "[" + Addresses.toGroupedKey(address, 128) + "]";
        }
        return (host.endsWith(".") ? host.substring(0, host.length() - 1) : host).toLowerCase(Locale.ROOT);
    }

    boolean matches(String host, URI url) {
        return (wildcard ? host.endsWith(name) : host.equals(name)) && (port < 0 || port == resolvePort(url));
    }

    private static int resolvePort(URI url) {
        int explicitPort =
                url.getHost() != null ? url.getPort() : parseLenientUri(url).getPort();
        return explicitPort >= 0 ? explicitPort : "https".equalsIgnoreCase(url.getScheme()) ? 443 : 80;
    }
}
