package io.ratelimit.internal.telemetry.metrics;

import io.micrometer.tracing.Span;
import io.micrometer.tracing.Tracer;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.observer.Outcome;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Peek;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Creates a tracing span for each check. The span is tagged with the limit name, and never identifies the caller. */
public record TracingObserver(Tracer tracer) implements DecisionObserver {
    @Override
    public @Nullable Consumer<LimitResult> onAcquireStarted(LimitRequest request) {
        if (request.command() instanceof Peek) {
            return null;
        }
        Span span = tracer.nextSpan().name("rate_limiter.check").start();
        if (span.isNoop()) {
            return result -> span.end();
        }
        return result -> span.tag("limit", request.getLimit().getName())
                .tag("permits", request.quota().limit())
                .tag("window", request.quota().window().toString())
                .tag("outcome", Outcome.of(result).toTagValue())
                .tag("remaining", result.getRemaining())
                .end();
    }
}
