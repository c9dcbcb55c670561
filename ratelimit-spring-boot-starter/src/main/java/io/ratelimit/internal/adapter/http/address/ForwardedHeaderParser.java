package io.ratelimit.internal.adapter.http.address;

import java.util.List;

/**
 * Parses the addresses in a forwarding header from right to left, because proxies append their entries on the right.
 * Text that a client supplies on the left, such as an unclosed quote, cannot affect how the proxies' entries are
 * parsed.
 */
final class ForwardedHeaderParser {
    private final String headerValue;
    private final boolean isRfc7239;
    private int endIndex;

    /** @param isRfc7239 true if the header has RFC 7239 syntax, false if it is a comma-separated address list */
    ForwardedHeaderParser(List<String> headerValues, boolean isRfc7239) {
        this.headerValue = String.join(",", headerValues);
        this.isRfc7239 = isRfc7239;
        this.endIndex = headerValue.length();
    }

    boolean hasPrevious() {
        return endIndex > 0;
    }

    /** Returns the address of the next entry to the left, or an empty string if that entry has no address. */
    String readPreviousAddress() {
        String address = "";
        boolean inQuotes = false;
        for (int i = endIndex - 1; i >= -1; i--) {
            char c = i < 0 ? ',' : headerValue.charAt(i);
            inQuotes ^= isRfc7239 && c == '"' && (i == 0 || headerValue.charAt(i - 1) != '\\');
            if (i < 0 || (!inQuotes && (c == ',' || (isRfc7239 && c == ';')))) {
                String token = headerValue.substring(i + 1, endIndex).strip();
                if (!isRfc7239 || token.regionMatches(true, 0, "for=", 0, "for=".length())) {
                    address = isRfc7239 ? token.substring("for=".length()).replace("\"", "") : token;
                }
                endIndex = i;
                if (c == ',') {
                    break;
                }
            }
        }
        return address;
    }
}
