package io.ratelimit.internal.adapter.http.route;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.springframework.http.server.PathContainer;

class NormalizedPathsTest {
    @Test
    void invalidEscapeInUnnamedParameterIsNormalized() {
        assertThat(NormalizedPaths.of(PathContainer.parsePath("/api/;=%zz/items"))
                        .paths())
                .extracting(PathContainer::value)
                .contains("/api/items");
    }
}
