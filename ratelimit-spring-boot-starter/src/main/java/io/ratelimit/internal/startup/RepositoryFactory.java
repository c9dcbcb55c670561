package io.ratelimit.internal.startup;

import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.policy.repository.JdbcRepository;
import io.ratelimit.internal.policy.repository.MemoryRepository;
import io.ratelimit.internal.policy.repository.RedisRepository;
import io.ratelimit.internal.policy.repository.Repository;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.store.jdbc.SchemaInitializer;
import io.ratelimit.internal.store.redis.RedisStore;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;

/** Creates the policy repository. */
public final class RepositoryFactory {

    static final String REPOSITORY_PROPERTY = "ratelimit.repository";

    private RepositoryFactory() {}

    private static RateLimitProperties.RepositoryType resolveRepositoryType(
            RateLimitProperties properties, @Nullable StoreType storeType) {
        if (properties.repository() != null) {
            return properties.repository();
        }
        if (storeType == StoreType.REDIS) {
            return RateLimitProperties.RepositoryType.REDIS;
        }
        return storeType == StoreType.JDBC
                ? RateLimitProperties.RepositoryType.JDBC
                : RateLimitProperties.RepositoryType.MEMORY;
    }

    static boolean isJdbc(RateLimitProperties properties) {
        return resolveRepositoryType(properties, properties.store()) == RateLimitProperties.RepositoryType.JDBC;
    }

    public static Repository createRepository(
            RateLimitProperties properties, ApplicationContext context, RoutingBucketStore routingStore) {
        return switch (resolveRepositoryType(properties, routingStore.getDefaultStoreType())) {
            case MEMORY -> new MemoryRepository();
            case JDBC -> JdbcRepositoryFactory.createJdbcRepository(properties, context);
            case REDIS -> {
                RemoteBucketStore remoteStore = (RemoteBucketStore) routingStore.getBucketStore(StoreType.REDIS);
                yield new RedisRepository((RedisStore) remoteStore.getDriver(), remoteStore.getKeyPrefix());
            }
        };
    }

    /** Isolates the references to Spring JDBC, which is an optional dependency. */
    private static final class JdbcRepositoryFactory {
        static Repository createJdbcRepository(RateLimitProperties properties, ApplicationContext context) {
            DataSource dataSource = ApplicationDatabase.getDataSource(REPOSITORY_PROPERTY, context);
            String keyPrefix = BucketStoreFactory.resolveKeyPrefix(
                    StoreType.JDBC, properties.jdbc().keyPrefix(), context.getEnvironment());
            return new JdbcRepository(
                    dataSource,
                    keyPrefix,
                    new SchemaInitializer(properties.jdbc().initializeSchema()));
        }
    }
}
