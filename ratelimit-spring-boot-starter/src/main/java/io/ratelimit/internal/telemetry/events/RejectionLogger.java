package io.ratelimit.internal.telemetry.events;

import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.net.Addresses;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Logs at most one line per limit and mode every ten seconds, with the latest rejection and the rejection count. The bucket id
 * is logged only if a key secret is set, because otherwise the client's address could be recovered from the id by brute
 * force.
 */
public final class RejectionLogger implements DecisionObserver {
    private static final Logger log = LoggerFactory.getLogger("io.ratelimit.refusals");

    @Override
    public void onDecision(LimitResult result, long elapsedNanos) {
        Limit limit = result.getKey().getLimit();
        LogThrottle logThrottle = result.request().isEnforced()
                ? limit.getStatistics().rejectionLogThrottle
                : limit.getStatistics().shadowLogThrottle;
        long rejectionCount = result.outcome() instanceof Rejected ? logThrottle.recordOccurrence() : 0;
        if (rejectionCount > 0 && log.isInfoEnabled()) {
            log.info(
                    "A call was over its limit: limit={} mode={}{} from={} count={}",
                    limit.getName(),
                    Names.formatEnum(result.getQuota().mode()),
                    limit.hasSecretIds() ? " bucketId=" + result.getKey() : "",
                    Addresses.maskAddress(result.request().getCall().getIp()),
                    rejectionCount);
        }
    }
}
