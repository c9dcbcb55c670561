package io.ratelimit.benchmarks.overload;

import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** Finds the status and the end of one HTTP/1.1 response. A chunked response counts as complete after its headers. */
final class ResponseParser {
    private static final String LENGTH_HEADER = "\r\ncontent-length:";
    private static final String HEADERS_END = "\r\n\r\n";

    /** @param keepsAlive whether the connection can be used again */
    record Response(int status, boolean keepsAlive) {}

    private String text = "";

    /** Returns the response, or null if more text is required. */
    @Nullable
    Response appendText(String receivedText) {
        text += receivedText.toLowerCase(Locale.ROOT);
        int endIndex = text.indexOf(HEADERS_END);
        if (endIndex < 0) {
            return null;
        }
        String headers = text.substring(0, endIndex + HEADERS_END.length());
        if (text.length() < headers.length() + parseContentLength(headers)) {
            return null;
        }
        return new Response(
                Integer.parseInt(headers, 9, 12, 10),
                !headers.contains("\r\nconnection: close") && !headers.contains("\r\ntransfer-encoding:"));
    }

    private static int parseContentLength(String headers) {
        int headerIndex = headers.indexOf(LENGTH_HEADER);
        if (headerIndex < 0) {
            return 0;
        }
        int valueIndex = headerIndex + LENGTH_HEADER.length();
        return Integer.parseInt(
                headers.substring(valueIndex, headers.indexOf('\r', valueIndex)).strip());
    }
}
