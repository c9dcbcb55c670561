package io.ratelimit.internal.admin;

import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.login.LoginLimits;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.telemetry.traffic.RejectionTracker;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import io.ratelimit.spi.Ticker;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The entry point for all administrative operations. The actuator endpoint, the REST API and the console only parse and
 * authorize requests, and then delegate to one of these components.
 */
public record AdminService(
        LimitOperations limits,
        BucketOperations buckets,
        OverrideOperations overrides,
        PolicyOperations policies,
        CheckOperations checks,
        AccountOperations accounts,
        AccessListOperations accessLists,
        TrafficOperations traffic,
        Ticker ticker) {

    /** Suppliers of the beans that an application may not have. Each bean is looked up when an operation needs it. */
    public record OptionalDependencies(
            Supplier<WebSupport> webSupport,
            Supplier<LoginLimits> loginLimits,
            Supplier<ClientAddressResolver> addressResolver,
            Supplier<@Nullable TrafficAggregator> trafficAggregator) {}

    /** Creates the service, and registers a {@link RejectionTracker} as an observer of {@code engine}. */
    public static AdminService create(
            LimitRegistry limits,
            RateLimitEngine engine,
            PolicyService policyService,
            KeyFormatValidator keyFormatValidator,
            OptionalDependencies optionalParts) {
        RejectionTracker rejectionTracker = new RejectionTracker();
        engine.addObserver(rejectionTracker);
        BucketResolver resolver =
                new BucketResolver(limits, engine, policyService, keyFormatValidator, rejectionTracker);
        BucketOperations buckets = new BucketOperations(resolver);
        return new AdminService(
                new LimitOperations(resolver, buckets),
                buckets,
                new OverrideOperations(resolver),
                new PolicyOperations(resolver),
                new CheckOperations(resolver, optionalParts.webSupport()),
                new AccountOperations(resolver, optionalParts.loginLimits()),
                new AccessListOperations(resolver, optionalParts.addressResolver()),
                new TrafficOperations(resolver, optionalParts.trafficAggregator()),
                engine.getTicker());
    }
}
