package io.ratelimit.internal.store;

class CustomStorePropertyTest extends StorePropertyCases {
    @Override
    protected StoreFixture createFixture() {
        return StoreFixture.createOnStore(CustomStoreTest.createMapStore());
    }
}
