package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.store.BucketStore;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.boot.logging.LogLevel;
import org.springframework.boot.logging.LoggingSystem;

/** Suppresses the stores' warnings during a test class, because a simulation injects thousands of faults. */
final class SuppressStoreWarnings implements BeforeAllCallback, AfterAllCallback {
    private static final LoggingSystem LOGGING_SYSTEM = LoggingSystem.get(SuppressStoreWarnings.class.getClassLoader());
    private static final String LOGGER_NAME = BucketStore.class.getPackageName();

    @Override
    public void beforeAll(ExtensionContext context) {
        LOGGING_SYSTEM.setLogLevel(LOGGER_NAME, LogLevel.ERROR);
    }

    @Override
    public void afterAll(ExtensionContext context) {
        LOGGING_SYSTEM.setLogLevel(LOGGER_NAME, null);
    }
}
