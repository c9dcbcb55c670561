package io.ratelimit.internal.engine.permit;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import java.time.Duration;
import java.time.Instant;

/** The permit of a call that no bucket counted. */
public enum UnlimitedPermit implements Permit {
    INSTANCE;

    @Override
    public Decision decision() {
        return new Decision(true, Long.MAX_VALUE, Long.MAX_VALUE, Duration.ZERO, Instant.now());
    }

    @Override
    public void settle(long actualCost) {}

    @Override
    public void cancel() {}

    @Override
    public void close() {}
}
