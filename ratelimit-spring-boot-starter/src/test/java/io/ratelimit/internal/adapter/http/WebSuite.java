package io.ratelimit.internal.adapter.http;

import org.junit.jupiter.api.Nested;

/** The tests that must pass on every web stack. Each subclass supplies a {@link WebStack}. */
public abstract class WebSuite {

    protected abstract WebStack getStack();

    @Nested
    class Quotas extends QuotaCases {
        Quotas() {
            super(getStack());
        }
    }

    @Nested
    class Paths extends PathCases {
        Paths() {
            super(getStack());
        }
    }

    @Nested
    class Security extends SecurityCases {
        Security() {
            super(getStack());
        }
    }

    @Nested
    class CustomExceptionHandlers extends CustomExceptionHandlerCases {
        CustomExceptionHandlers() {
            super(getStack());
        }
    }

    @Nested
    class Probes extends ProbeCases {
        Probes() {
            super(getStack());
        }
    }

    @Nested
    class AsyncHandlers extends AsyncCases {
        AsyncHandlers() {
            super(getStack());
        }
    }

    @Nested
    class Rejections extends RejectionCases {
        Rejections() {
            super(getStack());
        }
    }

    @Nested
    class Logins extends LoginCases {
        Logins() {
            super(getStack());
        }
    }

    @Nested
    class CustomAuthentication extends CustomAuthenticationCases {
        CustomAuthentication() {
            super(getStack());
        }
    }
}
