package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.adapter.http.response.ResponseHeaders;
import jakarta.servlet.http.HttpServletResponse;
import java.util.Collection;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The headers of a servlet response. Without a response, it has no headers and ignores changes. */
record ServletResponseHeaders(@Nullable HttpServletResponse response) implements ResponseHeaders {
    @Override
    public Collection<String> getNames() {
        return response == null ? List.of() : response.getHeaderNames();
    }

    @Override
    public Collection<String> getValues(String name) {
        return response == null || !response.containsHeader(name) ? List.of() : response.getHeaders(name);
    }

    @Override
    public void set(String name, @Nullable String value) {
        if (response != null) {
            response.setHeader(name, value);
        }
    }

    @Override
    public void add(String name, String value) {
        if (response != null) {
            response.addHeader(name, value);
        }
    }
}
