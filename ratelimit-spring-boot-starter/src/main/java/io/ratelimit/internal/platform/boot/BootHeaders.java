package io.ratelimit.internal.platform.boot;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;

/**
 * Accesses {@link HttpHeaders} on every supported Spring Boot version. On Spring Boot 3, {@code HttpHeaders} implements
 * {@link Map}, so its methods have different signatures.
 */
public final class BootHeaders {
    private BootHeaders() {}

    public static Collection<String> getHeaderNames(HttpHeaders headers) {
        Map<String, List<String>> headerMap = asMap(headers);
        return headerMap != null ? headerMap.keySet() : headers.headerNames();
    }

    public static List<String> getHeaderValues(HttpHeaders headers, String name) {
        Map<String, List<String>> headerMap = asMap(headers);
        return headerMap != null ? headerMap.getOrDefault(name, List.of()) : headers.getOrEmpty(name);
    }

    public static void removeHeader(HttpHeaders headers, String name) {
        Map<String, List<String>> headerMap = asMap(headers);
        if (headerMap != null) {
            headerMap.remove(name);
        } else {
            headers.remove(name);
        }
    }

    @SuppressWarnings("unchecked")
    private static @Nullable Map<String, List<String>> asMap(Object headers) {
        return headers instanceof Map ? (Map<String, List<String>>) headers : null;
    }
}
