package io.ratelimit.internal.platform.net;

import inet.ipaddr.AddressStringParameters;
import inet.ipaddr.IPAddress;
import inet.ipaddr.IPAddressString;
import inet.ipaddr.IPAddressStringParameters;
import inet.ipaddr.ipv6.IPv6Address;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/** Parses and formats IP addresses and CIDR blocks, without DNS lookups. */
public final class Addresses {
    /** The placeholder for a missing or malformed address. */
    public static final String UNKNOWN = "unknown";

    private static final IPAddressStringParameters PARSE_OPTIONS = new IPAddressStringParameters.Builder()
            .allowEmpty(false)
            .allowAll(false)
            .allowPrefixOnly(false)
            .allowSingleSegment(false)
            .allow_inet_aton(false)
            .setRangeOptions(AddressStringParameters.RangeParameters.NO_RANGE)
            .toParams();

    private Addresses() {}

    /**
     * Parses an address with an optional prefix length, or returns null if {@code text} is invalid. An IPv4-mapped IPv6
     * address is converted to IPv4.
     */
    public static @Nullable IPAddress parse(String text) {
        IPAddress address = new IPAddressString(text, PARSE_OPTIONS).getAddress();
        return address instanceof IPv6Address ipv6Address && ipv6Address.isIPv4Mapped()
                ? ipv6Address.getEmbeddedIPv4Address()
                : address;
    }

    /**
     * Parses a CIDR block or a single address, ignoring square brackets and surrounding whitespace. Returns null if
     * {@code text} is invalid.
     */
    public static @Nullable IPAddress parseCidrBlock(String text) {
        IPAddress block = parse(StringUtils.deleteAny(text.strip(), "[]"));
        return block == null ? null : block.toPrefixBlock();
    }

    /** Formats {@code address} as a bucket key. An IPv6 address is reduced to its first {@code ipv6Prefix} bits. */
    public static String toGroupedKey(IPAddress address, int ipv6Prefix) {
        return (address.isIPv6() && ipv6Prefix < 128
                        ? address.toPrefixBlock(ipv6Prefix)
                        : address.withoutPrefixLength())
                .toCanonicalString();
    }

    /** Masks {@code ip} for logging, to its /24 network for IPv4 or its /48 network for IPv6. */
    public static String maskAddress(@Nullable String ip) {
        IPAddress address = ip == null ? null : parse(ip);
        return address == null
                ? UNKNOWN
                : address.toPrefixBlock(address.isIPv4() ? 24 : 48).toCanonicalString();
    }
}
