package io.ratelimit.internal.store;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** The tests that every store must pass. Each subclass supplies a {@link StoreFixture} for its store. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
public abstract class StoreSuite
        implements CountingCases,
                StackingCases,
                QuotaChangeCases,
                WaitingCases,
                MeteringCases,
                ConcurrencyCases,
                LockoutAndPauseCases {

    private final StoreFixture fixture;

    protected StoreSuite(StoreFixture fixture) {
        this.fixture = fixture;
    }

    @Override
    public StoreFixture getFixture() {
        return fixture;
    }

    @AfterEach
    protected void stopInstances() {
        fixture.close();
    }
}
