package io.ratelimit.internal.definition.access;

import inet.ipaddr.IPAddress;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.platform.net.Addresses;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/**
 * An entry of the allowlist or the denylist.
 *
 * @param text the canonical form of the entry
 * @param block the entry's addresses, or null if the entry is a user
 */
public record AccessEntry(String text, @Nullable IPAddress block) {
    private static final String REMEDY = "Write it as 203.0.113.7, 203.0.113.0/24, 2001:db8::/48 or user:alice";
    private static final Pattern ADDRESS_PATTERN = Pattern.compile("[\\p{XDigit}:.]{2,45}(/[\\d.]{1,15})?");
    private static final Pattern LEADING_ZERO_PATTERN = Pattern.compile("^0\\d+\\.|\\.0\\d");
    private static final Pattern USER_NAME_PATTERN = Pattern.compile("[^\\p{Cc}\\p{Cs}]{1,200}");

    public static AccessEntry parse(ConfigValue value) {
        String text = value.text();
        if (StringUtils.startsWithIgnoreCase(text, CallContext.USER_PREFIX)) {
            String userName = text.substring(CallContext.USER_PREFIX.length()).strip();
            if (!USER_NAME_PATTERN.matcher(userName).matches()) {
                throw value.createInvalidException(
                        "whose user name is empty, longer than 200 characters or has control characters", REMEDY);
            }
            return new AccessEntry(CallContext.USER_PREFIX + userName, null);
        }
        IPAddress block = parseBlock(value);
        return new AccessEntry(block.toCanonicalString(), block);
    }

    private static IPAddress parseBlock(ConfigValue value) {
        String addressText = StringUtils.deleteAny(value.text().replaceFirst("^" + CallContext.IP_PREFIX, ""), "[]");
        IPAddress address = ADDRESS_PATTERN.matcher(addressText).matches() ? Addresses.parse(addressText) : null;
        if (address == null || addressText.contains("/") != address.isPrefixed()) {
            throw value.createInvalidException("which is not an address, a CIDR block or a user", REMEDY);
        }
        if (LEADING_ZERO_PATTERN.matcher(addressText).find()) {
            throw value.createInvalidException("which has a leading zero, so it could be decimal or octal", REMEDY);
        }
        if (address.isPrefixed() && !address.isPrefixBlock()) {
            throw value.createInvalidException(
                    "which could mean one address or a whole network",
                    "Write " + address.withoutPrefixLength().toCanonicalString() + " or "
                            + address.toPrefixBlock().toCanonicalString());
        }
        return address.isMultiple() ? address : address.withoutPrefixLength();
    }
}
