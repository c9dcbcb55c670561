package io.ratelimit.internal.store.redis;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.net.URI;
import org.springframework.context.Lifecycle;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;
import redis.clients.jedis.util.JedisURIHelper;

/**
 * Creates a {@link RedisStore} for the Redis client library on the class path. The classes of a library are loaded only
 * after the library is known to be present.
 */
public final class RedisStoreFactory {

    private static final boolean LETTUCE_PRESENT =
            ClassUtils.isPresent("io.lettuce.core.RedisClient", RedisStoreFactory.class.getClassLoader());
    private static final boolean JEDIS_PRESENT =
            ClassUtils.isPresent("redis.clients.jedis.Jedis", RedisStoreFactory.class.getClassLoader());

    private RedisStoreFactory() {}

    /**
     * Creates a store from {@code applicationFactory}. With Lettuce, the store opens a dedicated connection. With any
     * other client library, the store uses the application's connections.
     */
    public static RedisStore fromConnectionFactory(
            RedisConnectionFactory applicationFactory, RemoteStoreOptions options) {
        return new RedisStore(
                usesApplicationConnections(applicationFactory)
                        ? new SpringDataScriptClient(applicationFactory, null, options.timeout())
                        : new LettuceScriptClient((LettuceConnectionFactory) applicationFactory, options.timeout()),
                options);
    }

    /**
     * Returns whether the store would use the connections of {@code applicationFactory}. Such a store must stop before
     * the factory stops.
     */
    public static boolean usesApplicationConnections(RedisConnectionFactory applicationFactory) {
        return !(LETTUCE_PRESENT && applicationFactory instanceof LettuceConnectionFactory);
    }

    /** Creates a store that connects to {@code url}. Error messages omit the URL, which may contain a password. */
    public static RedisStore fromUrl(String url, String origin, RemoteStoreOptions options) {
        if (!LETTUCE_PRESENT && !JEDIS_PRESENT) {
            throw new InvalidLimitException(origin, "requires Lettuce or Jedis", "Add io.lettuce:lettuce-core");
        }
        RedisConnectionFactory factory;
        try {
            URI uri = URI.create(url);
            Assert.isTrue(
                    uri.getAuthority() != null
                            && String.valueOf(uri.getScheme()).startsWith("redis"),
                    "The URL must have a redis scheme and a host");
            factory = LETTUCE_PRESENT
                    ? LettuceScriptClient.createConnectionFactory(url)
                    : JedisSupport.createConnectionFactory(uri);
        } catch (IllegalArgumentException | IllegalStateException e) {
            throw new InvalidLimitException(
                    origin,
                    "is not a Redis URL",
                    "Use the format redis://user:password@host:6379/0, or rediss:// for TLS");
        }
        return LETTUCE_PRESENT
                ? fromConnectionFactory(factory, options)
                : new RedisStore(new SpringDataScriptClient(factory, (Lifecycle) factory, options.timeout()), options);
    }

    static final class JedisSupport {
        static RedisConnectionFactory createConnectionFactory(URI uri) {
            RedisStandaloneConfiguration serverConfiguration =
                    new RedisStandaloneConfiguration(uri.getHost(), uri.getPort() < 0 ? 6379 : uri.getPort());
            serverConfiguration.setUsername(JedisURIHelper.getUser(uri));
            serverConfiguration.setPassword(JedisURIHelper.getPassword(uri));
            serverConfiguration.setDatabase(JedisURIHelper.getDBIndex(uri));
            JedisClientConfiguration.JedisClientConfigurationBuilder clientBuilder = JedisClientConfiguration.builder();
            clientBuilder.usePooling();
            if (JedisURIHelper.isRedisSSLScheme(uri)) {
                clientBuilder.useSsl();
            }
            JedisConnectionFactory factory = new JedisConnectionFactory(serverConfiguration, clientBuilder.build());
            factory.setEarlyStartup(false);
            factory.afterPropertiesSet();
            return factory;
        }
    }
}
