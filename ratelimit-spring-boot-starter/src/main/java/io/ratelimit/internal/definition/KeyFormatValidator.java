package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNull;

import inet.ipaddr.IPAddress;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.net.Addresses;
import org.jspecify.annotations.Nullable;

/**
 * Validates key text against the format of a {@link KeyKind}, so that text that can never match is rejected instead of
 * being silently ignored.
 */
public record KeyFormatValidator(int ipv6Prefix) {

    public KeyFormatValidator {
        new ConfigValue(String.valueOf(ipv6Prefix), "ratelimit.ipv6-prefix").parseLong(1, 128);
    }

    /**
     * Returns a description of the expected format if no key of {@code kind} can equal {@code keyText}, or null if
     * {@code keyText} is valid.
     */
    public @Nullable String suggestCorrection(KeyKind kind, String keyText) {
        return switch (kind) {
            case IP -> suggestAddressCorrection(keyText, "", ipv6Prefix);
            case ADDRESS -> suggestAddressCorrection(keyText, "", 128);
            case CALLER -> suggestCallerCorrection(keyText);
            case USER ->
                keyText.startsWith(CallContext.USER_PREFIX)
                        ? "the name alone, without " + CallContext.USER_PREFIX
                        : null;
            case LIST -> keyText.startsWith("[") ? null : "a JSON array of strings, such as [\"acme\",\"42\"]";
            case GLOBAL, OTHER -> null;
        };
    }

    private @Nullable String suggestCallerCorrection(String keyText) {
        if (keyText.startsWith(CallContext.IP_PREFIX)) {
            return suggestAddressCorrection(
                    keyText.substring(CallContext.IP_PREFIX.length()), CallContext.IP_PREFIX, ipv6Prefix);
        }
        return keyText.startsWith(CallContext.USER_PREFIX)
                ? null
                : CallContext.USER_PREFIX + "<name> or " + CallContext.IP_PREFIX + "<address>";
    }

    /**
     * Returns the expected address format, or null if {@code keyText} is valid. The result never includes
     * {@code keyText}, because responses and logs must not contain keys.
     */
    private static @Nullable String suggestAddressCorrection(String keyText, String keyPrefix, int prefixLength) {
        IPAddress address = Addresses.parse(keyText);
        if (keyText.equals(Addresses.UNKNOWN)
                || (address != null
                        && !isWiderThanPrefix(address, prefixLength)
                        && Addresses.toGroupedKey(address, prefixLength).equals(keyText))) {
            return null;
        }
        String exampleAddress = Addresses.toGroupedKey(requireNonNull(Addresses.parse("2001:db8::7")), prefixLength);
        return "one address, such as " + keyPrefix + "203.0.113.7, or for IPv6 " + keyPrefix + exampleAddress;
    }

    private static boolean isWiderThanPrefix(IPAddress address, int prefixLength) {
        return address.isPrefixed() && address.getNetworkPrefixLength() < prefixLength;
    }
}
