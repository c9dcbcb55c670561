package io.ratelimit.internal.adapter.http.response;

import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.springframework.http.HttpHeaders;

/** Keeps error responses out of HTTP caches. */
public final class CacheHeaders {
    /**
     * Headers that allow a cache to store the response regardless of {@code Cache-Control}, or that describe the body
     * that the error replaces.
     */
    private static final Set<String> HEADERS_REMOVED_ON_ERROR = Set.of(
            "surrogate-control",
            "edge-control",
            "x-accel-expires",
            "expires",
            "etag",
            "last-modified",
            "content-disposition");

    private CacheHeaders() {}

    public static void disableCaching(ResponseHeaders responseHeaders) {
        for (String headerName : List.copyOf(responseHeaders.getNames())) {
            String lowerCaseName = headerName.toLowerCase(Locale.ROOT);
            if (HEADERS_REMOVED_ON_ERROR.contains(lowerCaseName) || lowerCaseName.endsWith("-cache-control")) {
                responseHeaders.set(headerName, null);
            }
        }
        responseHeaders.set(HttpHeaders.CACHE_CONTROL, "no-store");
    }
}
