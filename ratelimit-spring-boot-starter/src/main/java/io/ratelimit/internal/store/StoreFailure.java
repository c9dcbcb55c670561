package io.ratelimit.internal.store;

/** The reason why a shared store did not decide a request. */
public enum StoreFailure {
    OUTAGE("its store is unreachable"),
    OVERLOAD("its store is overloaded"),
    ERROR("its bucket could not be counted"),
    SHUTDOWN("the application is shutting down");

    private final String description;

    StoreFailure(String description) {
        this.description = description;
    }

    public String getDescription() {
        return description;
    }
}
