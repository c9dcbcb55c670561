package io.ratelimit.internal.store;

class MemoryStorePropertyTest extends StorePropertyCases {

    @Override
    protected StoreFixture createFixture() {
        return StoreFixture.createInMemory(100_000);
    }
}
