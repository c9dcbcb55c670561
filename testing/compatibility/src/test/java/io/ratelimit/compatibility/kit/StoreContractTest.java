package io.ratelimit.compatibility.kit;

import io.ratelimit.fixtures.DocExample;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.test.RateLimitStoreContract;
import java.time.Duration;
import java.time.Instant;
import java.time.InstantSource;
import org.springframework.beans.BeanUtils;

/** Runs {@link RateLimitStoreContract} with the JUnit and AssertJ versions that this Spring Boot version manages. */
class StoreContractTest extends RateLimitStoreContract {
    private static final Class<?> MAP_STORE_CLASS =
            DocExample.compileExample("stores.md", "MapStore", source -> source);

    private volatile Instant now = Instant.now();

    @Override
    protected RateLimitStore createStore() {
        return (RateLimitStore)
                BeanUtils.instantiateClass(MAP_STORE_CLASS.getConstructors()[0], (InstantSource) () -> now);
    }

    @Override
    protected void letTimePass(Duration duration) {
        now = now.plus(duration);
    }
}
