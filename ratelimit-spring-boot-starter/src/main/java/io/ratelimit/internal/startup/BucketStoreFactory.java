package io.ratelimit.internal.startup;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.store.RoutingBucketStore.Destination;
import io.ratelimit.internal.store.adaptive.AdaptiveStore;
import io.ratelimit.internal.store.driver.CustomStoreDriver;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.jdbc.JdbcStore;
import io.ratelimit.internal.store.memory.InMemoryBucketStore;
import io.ratelimit.internal.store.redis.RedisStoreFactory;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.context.ApplicationContext;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.util.ClassUtils;

/**
 * Selects and creates the bucket stores. Spring Data Redis is an optional dependency, so only
 * {@link RedisDriverFactory} references its classes.
 */
public final class BucketStoreFactory {

    private static final String REDIS_CONNECTION_FACTORY_CLASS =
            "org.springframework.data.redis.connection.RedisConnectionFactory";

    /** A property that the test kit sets to keep every limit in memory, even a limit that declares its own store. */
    private static final String IN_MEMORY_PROPERTY = "io.ratelimit.test.in-memory";

    /** A property that the test kit sets to keep a test's buckets separate from those of a real namespace. */
    private static final String NAMESPACE_PREFIX_PROPERTY = "io.ratelimit.test.namespace-prefix";

    private final RateLimitProperties properties;
    private final ApplicationContext context;
    private final Ticker ticker;
    private final LimitRegistry limits;
    private final RoutingBucketStore routingStore;

    private final List<Runnable> startActions = new ArrayList<>();
    private boolean singletonsInstantiated;
    private volatile boolean usesApplicationConnections;

    public BucketStoreFactory(
            RateLimitProperties properties, ApplicationContext context, Ticker ticker, LimitRegistry limits) {
        this.properties = properties;
        this.context = context;
        this.ticker = ticker;
        this.limits = limits;
        this.routingStore = new RoutingBucketStore(
                resolveDefaultStoreType(), isInMemory(), this::createStore, new AdaptiveStore(ticker));
    }

    public RoutingBucketStore getRoutingStore() {
        return routingStore;
    }

    /**
     * Returns whether the Redis store uses the application's connections. Spring stops those connections before it
     * destroys the limiter's beans.
     */
    boolean usesApplicationConnections() {
        return usesApplicationConnections;
    }

    private boolean isInMemory() {
        return context.getEnvironment().containsProperty(IN_MEMORY_PROPERTY);
    }

    private StoreType resolveDefaultStoreType() {
        if (properties.store() != null) {
            return properties.store();
        }
        if (context.getBeanNamesForType(RateLimitStore.class).length > 0) {
            return StoreType.CUSTOM;
        }
        return properties.redis().url() != null || hasRedisFactory() ? StoreType.REDIS : StoreType.MEMORY;
    }

    private boolean hasRedisFactory() {
        ClassLoader classLoader = context.getClassLoader();
        return ClassUtils.isPresent(REDIS_CONNECTION_FACTORY_CLASS, classLoader)
                && context.getBeanNamesForType(ClassUtils.resolveClassName(REDIS_CONNECTION_FACTORY_CLASS, classLoader))
                                .length
                        > 0;
    }

    /**
     * Opens the store of every limit in {@code declaredLimits}, so that a store that is missing from the application
     * causes the startup or the refresh to fail.
     */
    void openStores(LimitRegistry declaredLimits) {
        StoreValidator validator = new StoreValidator(properties, limits, routingStore);
        validator.requireUnchangedStores(declaredLimits);
        for (Limit limit : declaredLimits.getLimits()) {
            validator.validateDefaultStore(limit);
            routingStore.getBucketStore(routingStore.resolveDestination(limit));
        }
    }

    /**
     * Starts the stores. This method is called after all singletons are instantiated, and therefore after the
     * application's migrations. When it returns, each store has made its first connection attempt, and a
     * limit with a tolerance needs no round trip.
     */
    synchronized void start() {
        singletonsInstantiated = true;
        startActions.forEach(Runnable::run);
        routingStore.whenAllowancesReady().join();
    }

    private BucketStore createStore(Destination destination) {
        return switch (destination.storeType()) {
            case MEMORY -> new InMemoryBucketStore(properties.memory().createBudget(), ticker);
            case REDIS -> createRedisStore(destination);
            case JDBC -> createJdbcStore(destination);
            case CUSTOM -> createCustomStore(destination);
        };
    }

    private BucketStore createCustomStore(Destination destination) {
        RateLimitStore customStore =
                context.getBeanProvider(RateLimitStore.class).getIfUnique();
        if (customStore == null) {
            throw new InvalidLimitException(
                    findStoreOrigin(StoreType.CUSTOM),
                    "is 'custom', but there is no single RateLimitStore bean",
                    "Declare a RateLimitStore bean, or mark one of them @Primary");
        }
        return RemoteBucketStore.open(
                new CustomStoreDriver(customStore),
                createOptions(
                        destination,
                        properties.custom().keyPrefix(),
                        properties.custom().timeout()),
                ticker,
                limits);
    }

    /**
     * Creates the JDBC store. Until the store starts, the failure policy decides each call. The permits that were
     * granted in the meantime are flushed to the database after the store starts.
     */
    private BucketStore createJdbcStore(Destination destination) {
        RateLimitProperties.Jdbc jdbcProperties = properties.jdbc();
        DataSource dataSource = ApplicationDatabase.getDataSource(findStoreOrigin(StoreType.JDBC), context);
        RemoteStoreOptions options = createOptions(destination, jdbcProperties.keyPrefix(), jdbcProperties.timeout());
        JdbcStore jdbcStore = new JdbcStore(dataSource, jdbcProperties.timeout());
        RemoteBucketStore bucketStore =
                new RemoteBucketStore(new CustomStoreDriver("jdbc", jdbcStore), options, ticker, limits);
        startAfterSingletons(bucketStore, () -> {
            ApplicationDatabase.runMigrations(context);
            jdbcStore.start(options.keyPrefix(), jdbcProperties.initializeSchema());
            bucketStore.start();
        });
        return bucketStore;
    }

    private BucketStore createRedisStore(Destination destination) {
        boolean hasUrl = properties.redis().url() != null;
        if (hasUrl
                ? !ClassUtils.isPresent(REDIS_CONNECTION_FACTORY_CLASS, context.getClassLoader())
                : !hasRedisFactory()) {
            throw new InvalidLimitException(
                    hasUrl ? "ratelimit.redis.url" : findStoreOrigin(StoreType.REDIS),
                    hasUrl
                            ? "is set, but there is no Redis client"
                            : "is 'redis', but there is no Redis connection factory",
                    "Add spring-boot-starter-data-redis, or choose 'memory', where each instance counts separately");
        }
        RemoteStoreOptions options = createOptions(
                destination, properties.redis().keyPrefix(), properties.redis().timeout());
        RemoteBucketStore bucketStore =
                new RemoteBucketStore(new RedisDriverFactory().createDriver(options), options, ticker, limits);
        bucketStore.startInBackground();
        startAfterSingletons(bucketStore, () -> {
            Throwable connectionRejection = bucketStore.findStartupRejection();
            if (connectionRejection != null) {
                throw InvalidLimitException.ofRejection(
                        "The redis store", NestedExceptionUtils.getMostSpecificCause(connectionRejection));
            }
        });
        return bucketStore;
    }

    /**
     * Defers {@code startAction} until all singletons are instantiated. If they already are, as during a refresh, runs
     * {@code startAction} immediately and closes {@code bucketStore} if the action fails.
     */
    private synchronized void startAfterSingletons(BucketStore bucketStore, Runnable startAction) {
        if (!singletonsInstantiated) {
            startActions.add(startAction);
            return;
        }
        try {
            startAction.run();
        } catch (RuntimeException e) {
            bucketStore.close();
            throw e;
        }
    }

    private final class RedisDriverFactory {
        StoreDriver createDriver(RemoteStoreOptions options) {
            String url = properties.redis().url();
            if (url != null) {
                return RedisStoreFactory.fromUrl(url.strip(), "ratelimit.redis.url", options);
            }
            ObjectProvider<RedisConnectionFactory> factoryProvider =
                    context.getBeanProvider(RedisConnectionFactory.class);
            // A bean may be declared with its interface type, so its class is known only after it is instantiated.
            List<RedisConnectionFactory> lettuceFactories = factoryProvider.stream()
                    .filter(candidate -> !RedisStoreFactory.usesApplicationConnections(candidate))
                    .toList();
            RedisConnectionFactory primaryFactory = factoryProvider.getIfUnique();
            RedisConnectionFactory factory = primaryFactory == null && lettuceFactories.size() == 1
                    ? lettuceFactories.getFirst()
                    : primaryFactory;
            if (factory == null) {
                throw new InvalidLimitException(
                        findStoreOrigin(StoreType.REDIS),
                        "has several Redis connection factories to choose from",
                        "Mark one @Primary, set ratelimit.redis.url, or set ratelimit.store=memory");
            }
            usesApplicationConnections |= RedisStoreFactory.usesApplicationConnections(factory);
            return RedisStoreFactory.fromConnectionFactory(factory, options);
        }
    }

    /** Returns the name of the property or attribute that selected {@code storeType}, for use in an error message. */
    private String findStoreOrigin(StoreType storeType) {
        if (storeType == resolveDefaultStoreType()) {
            return "ratelimit.store";
        }
        return limits.getLimits().stream()
                .map(Limit::getDefinition)
                .filter(definition -> definition.store() == storeType)
                .map(definition -> definition.attributeOrigins().getOrDefault("store", ""))
                .findFirst()
                .orElse(
                        storeType == StoreType.REDIS
                                        && properties.repository() == RateLimitProperties.RepositoryType.REDIS
                                ? "ratelimit.repository"
                                : "A limit's store");
    }

    private static String getApplicationName(Environment environment) {
        return environment.getProperty("spring.application.name", "application");
    }

    static String resolveKeyPrefix(StoreType storeType, @Nullable String configuredPrefix, Environment environment) {
        String propertyName = "ratelimit." + Names.formatEnum(storeType) + ".key-prefix";
        ConfigValue prefix = configuredPrefix != null
                ? new ConfigValue(configuredPrefix, propertyName)
                : new ConfigValue("ratelimit:" + getApplicationName(environment) + ":", "The default key prefix");
        if (prefix.text().contains("{") || prefix.text().contains("}")) {
            throw prefix.createInvalidException(
                    "but braces would put every key in one cluster slot", "Set " + propertyName + ", without braces");
        }
        return prefix.text();
    }

    private RemoteStoreOptions createOptions(Destination destination, @Nullable String keyPrefix, Duration timeout) {
        String prefix = resolveKeyPrefix(destination.storeType(), keyPrefix, context.getEnvironment());
        StoreType defaultStoreType = resolveDefaultStoreType();
        boolean inMemory = isInMemory();
        String namespacePrefix = context.getEnvironment().getProperty(NAMESPACE_PREFIX_PROPERTY, "ratelimit:@");
        return new RemoteStoreOptions(
                destination.namespace() == null ? prefix : namespacePrefix + destination.namespace() + ":",
                timeout,
                properties.memory().createBudget(),
                getApplicationName(context.getEnvironment()),
                limit -> RoutingBucketStore.resolveDestination(limit, defaultStoreType, inMemory)
                        .equals(destination));
    }
}
