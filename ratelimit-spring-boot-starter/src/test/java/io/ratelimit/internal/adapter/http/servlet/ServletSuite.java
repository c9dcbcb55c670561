package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.adapter.http.WebSuite;
import org.junit.jupiter.api.Nested;

/** The tests that must pass on every servlet container. */
abstract class ServletSuite extends WebSuite {
    @Nested
    class Dispatches extends DispatchCases {
        Dispatches() {
            super(getStack());
        }
    }
}
