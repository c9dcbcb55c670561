package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.fixtures.DocExample;
import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.fixtures.Postgres;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.jdbc.JdbcStore;
import io.ratelimit.internal.store.jdbc.SchemaInitialization;
import io.ratelimit.internal.store.jdbc.SchemaInitializer;
import io.ratelimit.internal.store.redis.RedisStore;
import io.ratelimit.internal.store.redis.RedisStoreFactory;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.time.Instant;
import java.time.InstantSource;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.spring.data.connection.RedissonConnectionFactory;
import org.springframework.beans.BeanUtils;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.jdbc.core.JdbcTemplate;

/**
 * Tests that the built-in and documented stores pass {@link RateLimitStoreContract}, and that incorrect stores fail it.
 */
class StoreContractTest {
    /** Runs the contract on the example store in {@code docs/stores.md}, with a clock that the test advances. */
    abstract static class MapStoreContract extends RateLimitStoreContract {
        private volatile Instant now = Instant.now();
        private final Class<?> storeClass;

        MapStoreContract(Class<?> storeClass) {
            this.storeClass = storeClass;
        }

        @Override
        protected RateLimitStore createStore() {
            return (RateLimitStore)
                    BeanUtils.instantiateClass(storeClass.getConstructors()[0], (InstantSource) () -> now);
        }

        @Override
        protected void letTimePass(Duration duration) {
            now = now.plus(duration);
        }
    }

    private static final Class<?> MAP_STORE_CLASS =
            DocExample.compileExample("stores.md", "MapStore", source -> source);

    private static RateLimitStoreContract createContractWithInjectedFault(String... replacements) {
        return new MapStoreContract(DocExample.compileExample("stores.md", "MapStore", source -> {
            String editedSource = source;
            for (int i = 0; i < replacements.length; i += 2) {
                assertThat(editedSource).contains(replacements[i]);
                editedSource = editedSource.replace(replacements[i], replacements[i + 1]);
            }
            return editedSource;
        })) {};
    }

    @Nested
    class DocumentedMapStore extends MapStoreContract {
        DocumentedMapStore() {
            super(MAP_STORE_CLASS);
        }
    }

    @Nested
    class RedisWithLettuce extends RateLimitStoreContract {
        @AutoClose
        private final RedisStore store = RedisStoreFactory.fromConnectionFactory(
                new LettuceConnectionFactory(
                        "127.0.0.1", RedisServer.getShared().getPort()),
                new RemoteStoreOptions("test:", Duration.ofSeconds(10), 1));

        @Override
        protected RateLimitStore createStore() {
            store.connect().join();
            return store;
        }
    }

    @Nested
    @Tag("slow")
    class RedisWithJedis extends RateLimitStoreContract {
        @AutoClose("destroy")
        private final JedisConnectionFactory factory = new JedisConnectionFactory(new RedisStandaloneConfiguration(
                "127.0.0.1", RedisServer.getShared().getPort()));

        @AutoClose
        private final RedisStore store = RedisStoreFactory.fromConnectionFactory(
                factory, new RemoteStoreOptions("test:", Duration.ofSeconds(10), 1));

        @Override
        protected RateLimitStore createStore() {
            factory.start();
            return store;
        }
    }

    @Nested
    @Tag("slow")
    class RedisWithRedisson extends RateLimitStoreContract {
        @AutoClose("shutdown")
        private final RedissonClient client = Redisson.create(createConfig());

        @AutoClose
        private final RedisStore store = RedisStoreFactory.fromConnectionFactory(
                new RedissonConnectionFactory(client), new RemoteStoreOptions("test:", Duration.ofSeconds(10), 1));

        private static Config createConfig() {
            Config config = new Config();
            config.useSingleServer()
                    .setAddress("redis://127.0.0.1:" + RedisServer.getShared().getPort());
            return config;
        }

        @Override
        protected RateLimitStore createStore() {
            return store;
        }
    }

    abstract static class JdbcStoreContract extends RateLimitStoreContract {
        @AutoClose
        private final HikariDataSource dataSource = new HikariDataSource();

        @AutoClose
        private final JdbcStore store = new JdbcStore(dataSource, Duration.ofSeconds(10));

        JdbcStoreContract(String url, String user, String password) {
            dataSource.setJdbcUrl(url);
            dataSource.setUsername(user);
            dataSource.setPassword(password);
            dataSource.setMaximumPoolSize(1);
        }

        @Override
        protected RateLimitStore createStore() {
            new JdbcTemplate(dataSource).execute(new SchemaInitializer(SchemaInitialization.ALWAYS));
            return store;
        }
    }

    @Nested
    @Tag("server")
    class PostgresDatabase extends JdbcStoreContract {
        PostgresDatabase() {
            super(new Postgres().getUrl(), Postgres.USER, Postgres.PASSWORD);
        }
    }

    @Nested
    @Tag("server")
    class MariaDbDatabase extends JdbcStoreContract {
        MariaDbDatabase() {
            super(new MariaDb().getUrl(), MariaDb.USER, "");
        }
    }

    @Nested
    class H2Database extends JdbcStoreContract {
        H2Database() {
            super("jdbc:h2:mem:contract;DB_CLOSE_DELAY=-1", "sa", "");
        }
    }

    @Test
    void contractDetectsNonAtomicStore() {
        RateLimitStoreContract contract =
                createContractWithInjectedFault("synchronized ", "", "new HashMap", "new ConcurrentHashMap");
        assertThatThrownBy(contract::appliesOnlyOneConcurrentWriteWithSameExpectedValue)
                .hasMessageContaining("another write had replaced");
    }

    @Test
    void contractDetectsStoreThatIgnoresTtl() {
        RateLimitStoreContract contract = createContractWithInjectedFault("now.plus(set.lifetime())", "Instant.MAX");
        assertThatThrownBy(contract::keyIsAbsentAfterTtlExpires).isInstanceOf(AssertionError.class);
    }

    @Test
    void contractDetectsStoreThatKeepsFirstTtl() {
        RateLimitStoreContract contract = createContractWithInjectedFault(
                "now.plus(set.lifetime())", "row == null ? now.plus(set.lifetime()) : row.expiry()");
        assertThatThrownBy(contract::eachWriteReplacesTtl).isInstanceOf(AssertionError.class);
    }

    @Test
    void contractDetectsStoreThatIgnoresDeadline() {
        RateLimitStoreContract contract = createContractWithInjectedFault("now.isAfter(batch.deadline())", "false");
        assertThatThrownBy(contract::appliesNoOperationAfterDeadline).hasMessageContaining("deadline");
    }
}
