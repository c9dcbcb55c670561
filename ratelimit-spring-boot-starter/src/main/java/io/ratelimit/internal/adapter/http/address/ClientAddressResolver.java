package io.ratelimit.internal.adapter.http.address;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import inet.ipaddr.IPAddress;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.net.Addresses;
import java.net.SocketAddress;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Resolves the client address on any supported server. The client is the nearest hop that is not a trusted proxy. */
public final class ClientAddressResolver {
    /**
     * A client, or a proxy between the client and this server.
     *
     * @param ip the address as a bucket key, with IPv6 addresses grouped by prefix
     */
    private record Hop(String ip, String address, boolean isListedProxy, boolean isPrivate) {}

    /**
     * The client of one request.
     *
     * @param isVerified false if the client may have chosen {@code address}, or if it may be the address of a proxy
     */
    public record Client(String ip, String address, boolean isVerified) {}

    /**
     * The peer and forwarding headers of a request, captured before Spring rewrites the request.
     *
     * @param headerValues the values of the configured client address header
     * @param otherForwardingHeader the name of another known forwarding header that the request has instead of the
     *     configured header, or null
     */
    public record Origin(
            Peer peer, List<String> headerValues, @Nullable String otherForwardingHeader) {}

    private static final Logger log = LoggerFactory.getLogger(ClientAddressResolver.class);
    private static final Hop MALFORMED_HOP = new Hop(Addresses.UNKNOWN, Addresses.UNKNOWN, false, false);
    private static final int MAX_ENTRY_LENGTH = 80;
    private static final Pattern BRACKETS_ZONE_AND_PORT =
            Pattern.compile("^\\[|(%[\\w.-]+)?(](:\\d{1,5})?)?$|(?<=\\.\\d{1,3}):\\d{1,5}$");
    private static final List<String> FORWARDING_HEADERS = List.of(
            TrustedProxies.FORWARDED_FOR, TrustedProxies.FORWARDED, "X-Real-IP", "CF-Connecting-IP", "True-Client-IP");
    private static final List<IPAddress> PRIVATE_NETWORKS = Stream.of(
                    "10.0.0.0/8",
                    "172.16.0.0/12",
                    "192.168.0.0/16",
                    "100.64.0.0/10",
                    "169.254.0.0/16",
                    "127.0.0.0/8",
                    "::1",
                    "fc00::/7",
                    "fe80::/10")
            .map(cidr -> requireNonNull(Addresses.parseCidrBlock(cidr)))
            .toList();

    private final TrustedProxies proxies;
    private final int ipv6PrefixLength;
    private final UnlistedProxyDetector unlistedProxyDetector = new UnlistedProxyDetector();
    private final AtomicBoolean untrustedPeerWarningLogged = new AtomicBoolean();
    private final AtomicBoolean otherHeaderWarningLogged = new AtomicBoolean();
    private final LoadingCache<String, Hop> hopCache =
            Caffeine.newBuilder().maximumSize(10_000).executor(Runnable::run).build(this::parseHop);

    public ClientAddressResolver(TrustedProxies proxies, int ipv6PrefixLength) {
        this.proxies = proxies;
        this.ipv6PrefixLength = ipv6PrefixLength;
    }

    /**
     * Captures the peer and forwarding headers of a request.
     *
     * @param nativeRequest the server's native request object
     * @param headerLookup returns all values of the header with the given name
     */
    public Origin resolveOrigin(
            Object nativeRequest,
            @Nullable SocketAddress reportedAddress,
            Function<String, List<String>> headerLookup) {
        Peer peer = Peer.of(nativeRequest, reportedAddress);
        boolean overridesTomcat = proxies.trustsNone() && peer.valveResult() == Peer.RemoteIpValveResult.HEADER_APPLIED;
        return resolveOrigin(overridesTomcat ? Peer.ofTomcatConnection(nativeRequest) : peer, headerLookup);
    }

    Origin resolveOrigin(Peer peer, Function<String, List<String>> headerLookup) {
        List<String> headerValues = List.copyOf(headerLookup.apply(proxies.headerName()));
        // If Tomcat's RemoteIpValve resolved a client address, the valve has removed the header.
        boolean hasForwardedClient = !headerValues.isEmpty()
                || (peer.valveResult() == Peer.RemoteIpValveResult.HEADER_APPLIED
                        && !getCachedHop(peer.address()).isPrivate());
        for (int i = 0; !hasForwardedClient && i < FORWARDING_HEADERS.size(); i++) {
            if (!headerLookup.apply(FORWARDING_HEADERS.get(i)).isEmpty()) {
                return new Origin(peer, headerValues, FORWARDING_HEADERS.get(i));
            }
        }
        return new Origin(peer, headerValues, null);
    }

    public Client resolveClient(Origin origin) {
        Hop client = getCachedHop(origin.peer().address());
        boolean trusted = switch (origin.peer().valveResult()) {
            case NONE -> isTrusted(client);
            case PEER_UNTRUSTED -> client.isListedProxy();
            case HEADER_APPLIED -> client.isListedProxy() || !proxies.tomcatReadsHeader();
        };
        logProxyWarningsOnce(origin, client, trusted);
        ForwardedHeaderParser headerParser = new ForwardedHeaderParser(
                origin.headerValues(), proxies.headerName().equalsIgnoreCase(TrustedProxies.FORWARDED));
        boolean hasMalformedHop = false;
        while (trusted && headerParser.hasPrevious()) {
            Hop previousHop = parseForwardedEntry(headerParser.readPreviousAddress());
            if (previousHop.equals(MALFORMED_HOP)) {
                hasMalformedHop = true;
                break;
            }
            client = previousHop;
            trusted = isTrusted(client);
        }
        boolean hasIgnoredHeader =
                hasMalformedHop || headerParser.hasPrevious() || origin.otherForwardingHeader() != null;
        boolean mayBeProxy = hasIgnoredHeader && (trusted || client.isPrivate());
        if (!trusted && !proxies.trustsNone() && !client.isPrivate() && headerParser.hasPrevious()) {
            unlistedProxyDetector.recordForwardedClient(client.address(), headerParser.readPreviousAddress());
        }
        return new Client(client.ip(), client.address(), !mayBeProxy && !proxies.trustsPrivate());
    }

    /** Throws if a client could forge {@code entry}, an address on the allowlist. */
    public void requireVerifiableAddresses(ConfigValue entry) {
        if (proxies.trustsPrivate()) {
            throw entry.createInvalidException(
                    "but the forwarded header strategy trusts every private address, so a client on a private network could forge that address",
                    "Set server.forward-headers-strategy to framework or none, and set ratelimit.trusted-proxies to the addresses of your proxies or to none");
        }
    }

    /** Returns whether {@code block} contains an address that is trusted as a proxy. */
    public boolean containsTrustedProxy(IPAddress block) {
        return Stream.concat(
                        proxies.listedNetworks().stream(),
                        proxies.trustsPrivate() ? PRIVATE_NETWORKS.stream() : Stream.empty())
                .anyMatch(network -> network.contains(block) || block.contains(network));
    }

    /**
     * Parses one header entry. CloudFront always appends the port, and does not enclose an IPv6 address in brackets.
     */
    private Hop parseForwardedEntry(String entry) {
        boolean endsWithPort =
                proxies.headerName().equalsIgnoreCase("CloudFront-Viewer-Address") && entry.contains(":");
        return getCachedHop(endsWithPort ? entry.substring(0, entry.lastIndexOf(':')) : entry);
    }

    private boolean isTrusted(Hop hop) {
        return hop.isListedProxy() || (hop.isPrivate() && proxies.trustsPrivate());
    }

    private void logProxyWarningsOnce(Origin origin, Hop peer, boolean trusted) {
        boolean isLikelyProxy = trusted || peer.isPrivate() || proxies.trustsPrivate();
        if (isLikelyProxy && origin.otherForwardingHeader() != null && !otherHeaderWarningLogged.getAndSet(true)) {
            log.warn(
                    "A request has the header {} but not {}, so all clients behind its proxy share one bucket. If your"
                            + " proxy sets the first header, set ratelimit.client-address-header to that header name.",
                    origin.otherForwardingHeader(),
                    proxies.headerName());
        }
        boolean headerIgnored = !trusted
                && !origin.headerValues().isEmpty()
                && origin.peer().valveResult() != Peer.RemoteIpValveResult.HEADER_APPLIED;
        if (isLikelyProxy && headerIgnored && !untrustedPeerWarningLogged.getAndSet(true)) {
            log.warn(
                    "{} from an untrusted address is ignored, so all clients behind that proxy share one bucket. If"
                            + " the address is your proxy, add it to ratelimit.trusted-proxies: from={}",
                    proxies.headerName(),
                    Addresses.maskAddress(peer.ip()));
        }
    }

    private Hop getCachedHop(String entry) {
        return entry.length() > MAX_ENTRY_LENGTH ? MALFORMED_HOP : hopCache.get(entry);
    }

    private Hop parseHop(String entry) {
        IPAddress address = entry.contains("/")
                ? null
                : Addresses.parse(BRACKETS_ZONE_AND_PORT.matcher(entry).replaceAll(""));
        return address == null
                ? MALFORMED_HOP
                : new Hop(
                        Addresses.toGroupedKey(address, ipv6PrefixLength),
                        address.toCanonicalString(),
                        containsAddress(proxies.listedNetworks(), address),
                        containsAddress(PRIVATE_NETWORKS, address));
    }

    private static boolean containsAddress(List<IPAddress> networks, IPAddress address) {
        return networks.stream().anyMatch(network -> network.contains(address));
    }
}
