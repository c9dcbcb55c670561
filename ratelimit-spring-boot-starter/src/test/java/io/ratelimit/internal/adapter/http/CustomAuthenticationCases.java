package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.RateLimited;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests an application that authenticates callers with a custom filter instead of Spring Security. */
abstract class CustomAuthenticationCases extends WebCases {
    CustomAuthenticationCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        definePathLimit("path", "/path", 5, "key=caller");
        definePathLimit("path-address", "/path", 100);
        definePathLimit("method-address", "/method", 100);
        return List.of(ApiController.class, WildcardController.class, stack.nativeApiController());
    }

    @ParameterizedTest
    @ValueSource(strings = {"/path", "/method"})
    void usersAtSameAddressHaveSeparateBuckets(String path) {
        for (String user : List.of("a", "b", "c")) {
            assertThat(http.collectStatuses(3, path, "X-User", user)).containsOnly(200);
        }
        assertThat(http.collectStatuses(3, path, "X-User", "a")).containsExactly(200, 200, 429);
        assertThat(getRemaining(path.substring(1) + "-address", "127.0.0.1")).isEqualTo(89);
    }

    @RestController
    static class ApiController {
        @GetMapping("/method")
        @RateLimited(limit = 5, window = "1m")
        public void getWithAnnotation() {}
    }
}
