package io.ratelimit.internal.store;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.adapter.code.DefaultRateLimiter;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketIdGenerator;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.spi.Ticker;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;

/** An application instance whose limit registry, bucket store, engine and limiter are wired without Spring. */
public record LimiterTestApp(LimitRegistry limits, BucketStore store, RateLimitEngine engine, RateLimiter limiter)
        implements AutoCloseable {
    private static final Map<BucketKey, LimitCheck> PENDING_CHECKS = new ConcurrentHashMap<>();

    /**
     * Registers an observer that captures each result. The observer runs on the thread that makes the decision, and
     * also receives the results of cancelled calls.
     */
    public LimiterTestApp {
        engine.addObserver(new DecisionObserver() {
            @Override
            public void onDecision(LimitResult result, long elapsedNanos) {
                LimitCheck check = PENDING_CHECKS.remove(result.getKey());
                if (check != null) {
                    check.result = result;
                    check.decisionFuture.complete(null);
                }
            }
        });
    }

    /** Creates an instance that fails closed, so that a test cannot mistake a fallback result for a store result. */
    public static LimiterTestApp create(Ticker ticker, Function<LimitRegistry, BucketStore> storeFactory) {
        return create(ticker, OnStoreFailure.DENY, storeFactory);
    }

    public static LimiterTestApp create(
            Ticker ticker, OnStoreFailure failurePolicy, Function<LimitRegistry, BucketStore> storeFactory) {
        LimitRegistry.DeclarationSource noConfiguredLimits = new LimitRegistry.DeclarationSource() {
            @Override
            public List<Declaration> getDeclarations() {
                return List.of();
            }

            @Override
            public Declaration findDeclaration(String name) {
                return null;
            }
        };
        LimitRegistry limits =
                new LimitRegistry(noConfiguredLimits, failurePolicy, new BucketIdGenerator(null), () -> {});
        BucketStore store = storeFactory.apply(limits);
        RateLimitEngine engine = new RateLimitEngine(store, ticker, 2000);
        return new LimiterTestApp(
                limits, store, engine, new DefaultRateLimiter(limits, engine, () -> CallContext.NONE));
    }

    public LimiterTestApp defineLimit(String limitName, Algorithm algorithm, long limit, String window) {
        return defineLimit(limitName, algorithm, limit, window, 0);
    }

    /** Defines a limit. If {@code burst} is 0, the burst attribute is not set. */
    public LimiterTestApp defineLimit(String limitName, Algorithm algorithm, long limit, String window, long burst) {
        Map<Attribute, ConfigValue> settings = new EnumMap<>(Attribute.class);
        settings.put(Attribute.ALGORITHM, new ConfigValue(algorithm.name(), limitName));
        settings.put(Attribute.LIMIT, new ConfigValue("" + limit, limitName));
        if (algorithm != Algorithm.CONCURRENCY) {
            settings.put(Attribute.WINDOW, new ConfigValue(window, limitName));
        }
        if (burst > 0) {
            settings.put(Attribute.BURST, new ConfigValue("" + burst, limitName));
        }
        limits.defineRuntimeLimit(new Declaration(limitName, limitName, settings));
        return this;
    }

    /** Defines a limit named {@code api} with {@code attributes} such as {@code "max-pause=1m"}. */
    public LimiterTestApp defineLimit(Algorithm algorithm, String... attributes) {
        Map<Attribute, ConfigValue> settings =
                new EnumMap<>(Map.of(Attribute.ALGORITHM, new ConfigValue(algorithm.name(), "api")));
        for (String attribute : attributes) {
            String[] nameAndValue = attribute.split("=");
            settings.put(
                    new ConfigValue(nameAndValue[0], "api").parseEnum(Attribute.class),
                    new ConfigValue(nameAndValue[1], "api"));
        }
        limits.defineRuntimeLimit(new Declaration("api", "api", settings));
        return this;
    }

    public LimitCheck createCheck(String limitName, String key) {
        return new LimitCheck(
                BucketKey.of(limits.getDeclaredLimit(limitName), key, CallContext.NONE), engine.getTicker());
    }

    /** Submits the checks to the engine as one call, waits for the decision, and returns {@code firstCheck}. */
    public LimitCheck admitChecks(LimitCheck firstCheck, LimitCheck... otherChecks) {
        for (LimitCheck otherCheck : otherChecks) {
            LimitCheck.chainChecks(firstCheck, otherCheck);
        }
        admitChecksAsync(firstCheck).join();
        return firstCheck;
    }

    public CompletableFuture<Void> admitChecksAsync(LimitCheck firstCheck) {
        firstCheck.chain.forEach(check -> PENDING_CHECKS.put(check.request.key(), check));
        firstCheck.permitFuture = engine.admitCallAsync(
                firstCheck.chain.stream().map(LimitCheck::getRequest).toList(),
                CallContext.NONE,
                false,
                CompletableFuture::completedFuture);
        return CompletableFuture.allOf(
                firstCheck.chain.stream().map(check -> check.decisionFuture).toArray(CompletableFuture<?>[]::new));
    }

    public void refundPermit(LimitCheck check) {
        CallPermit permit = check.permitFuture.join();
        permit.cancel();
        check.result = permit.getResults().get(0);
    }

    /** Sends the request of {@code check} directly to the bucket store, and saves the result in {@code check}. */
    public void applyToStore(LimitCheck check) {
        check.result = sendToStore(check.request).join().get(0);
    }

    public CompletableFuture<List<LimitResult>> sendToStore(LimitRequest request) {
        return store.applyRequests(List.of(request))
                .thenApply(results -> List.of(LimitResult.of(request, results.getFirst())));
    }

    public LimitResult peekBucket(LimitCheck check) {
        return engine.getBucketInspector().peekBucket(createBucketQuery(check));
    }

    public void resetBucket(LimitCheck check) {
        engine.getBucketInspector().resetBuckets(createBucketQuery(check));
    }

    private static BucketQuery createBucketQuery(LimitCheck check) {
        return new BucketQuery(
                check.request.key(), null, check.getCost(), CallContext.NONE, () -> CallContext.NONE, null);
    }

    /** Makes {@code callCount} sequential calls, and returns the number of allowed calls. */
    public int countAllowed(String limitName, String key, int callCount) {
        int allowedCount = 0;
        for (int i = 0; i < callCount; i++) {
            allowedCount += limiter.tryAcquire(limitName, key).allowed() ? 1 : 0;
        }
        return allowedCount;
    }

    public long getRemaining(String limitName, String key) {
        return limiter.peek(limitName, key).remaining();
    }

    @Override
    public void close() {
        engine.close();
        store.close();
    }
}
