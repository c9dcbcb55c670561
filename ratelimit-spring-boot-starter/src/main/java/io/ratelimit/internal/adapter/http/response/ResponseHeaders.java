package io.ratelimit.internal.adapter.http.response;

import java.util.Collection;
import org.jspecify.annotations.Nullable;

/** The headers of a servlet or WebFlux response. Changes have no effect after the response is committed. */
public interface ResponseHeaders {
    Collection<String> getNames();

    Collection<String> getValues(String name);

    /** Sets the header {@code name}, or removes the header if {@code value} is null. */
    void set(String name, @Nullable String value);

    void add(String name, String value);
}
