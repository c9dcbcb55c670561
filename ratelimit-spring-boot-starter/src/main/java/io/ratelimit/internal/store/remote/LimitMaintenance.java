package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.remote.allowance.ToleranceDecider;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import io.ratelimit.internal.store.remote.membership.NamespaceMonitor;
import io.ratelimit.spi.Ticker;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The periodic work that a remote store does for each of its limits. It runs on the event loop. */
record LimitMaintenance(
        Supplier<Stream<Limit>> limitSupplier,
        InstanceMembership membership,
        NamespaceMonitor namespaceMonitor,
        ToleranceDecider toleranceDecider,
        Ticker ticker,
        Consumer<BucketRequest> requestSender)
        implements Runnable {

    @Override
    public void run() {
        limitSupplier.get().forEach(limit -> {
            if (!limit.getDefinition().tolerance().isZero()) {
                toleranceDecider.refreshOverdrawnKeys();
            }
            if (membership.getInstanceCount() > 1) {
                refreshGlobalBuckets(limit);
            }
            namespaceMonitor.compareDefinitions(limit);
        });
    }

    /**
     * Reads the global buckets of {@code limit} into the cache. During an outage, this instance computes its share from
     * the cached remaining permits.
     */
    private void refreshGlobalBuckets(Limit limit) {
        limit.getBindings().stream()
                .map(Limit.BindingDescriptor::constantKey)
                .filter(Objects::nonNull)
                .distinct()
                .map(constantKey -> BucketKey.of(limit, constantKey, CallContext.NONE))
                .map(key -> BucketRequest.of(
                        key,
                        new QuotaResolver(ticker).resolveQuota(key, CallerQuotaParameters.NONE, CallContext.NONE),
                        Peek.of(1)))
                .forEach(requestSender);
    }
}
