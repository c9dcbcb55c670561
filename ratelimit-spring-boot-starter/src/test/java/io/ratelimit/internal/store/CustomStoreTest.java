package io.ratelimit.internal.store;

import io.ratelimit.fixtures.DocExample;
import io.ratelimit.spi.RateLimitStore;
import java.time.InstantSource;
import org.springframework.beans.BeanUtils;

/** Runs the store tests on the example store in docs/stores.md, which uses only the public API. */
class CustomStoreTest extends StoreSuite {
    private static final Class<?> MAP_STORE_CLASS =
            DocExample.compileExample("stores.md", "MapStore", source -> source);

    CustomStoreTest() {
        super(StoreFixture.createOnStore(createMapStore()));
    }

    static RateLimitStore createMapStore() {
        return (RateLimitStore)
                BeanUtils.instantiateClass(MAP_STORE_CLASS.getConstructors()[0], InstantSource.system());
    }
}
