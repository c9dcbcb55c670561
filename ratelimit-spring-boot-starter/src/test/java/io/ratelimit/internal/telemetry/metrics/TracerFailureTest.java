package io.ratelimit.internal.telemetry.metrics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.Mockito.RETURNS_SELF;
import static org.mockito.Mockito.doThrow;
import static org.mockito.Mockito.mock;
import static org.mockito.Mockito.times;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.when;

import io.micrometer.tracing.Span;
import io.micrometer.tracing.Tracer;
import io.ratelimit.Contexts;
import io.ratelimit.annotation.RateLimited;
import org.junit.jupiter.api.Test;

class TracerFailureTest {
    private final Tracer tracer = mock(Tracer.class);

    static class SearchService {
        @RateLimited(limit = 2, window = "1h")
        public void findDocuments() {}
    }

    @Test
    void spanStartFailureDoesNotFailCall() {
        when(tracer.nextSpan()).thenThrow(new IllegalStateException("The sampler failed"));

        assertLimitIsEnforced();
    }

    @Test
    void spanEndFailureDoesNotFailCall() {
        Span span = mock(Span.class, RETURNS_SELF);
        doThrow(new IllegalStateException("The exporter failed")).when(span).end();
        when(tracer.nextSpan()).thenReturn(span);

        assertLimitIsEnforced();
    }

    private void assertLimitIsEnforced() {
        Contexts.createRunner(SearchService.class)
                .withBean(Tracer.class, () -> tracer)
                .run(context -> {
                    assertThat(Contexts.countAllowedCalls(3, context.getBean(SearchService.class)::findDocuments))
                            .isEqualTo(2);
                    verify(tracer, times(3)).nextSpan();
                });
    }
}
