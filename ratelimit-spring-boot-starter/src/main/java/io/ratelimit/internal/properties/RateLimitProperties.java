package io.ratelimit.internal.properties;

import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.adapter.http.response.ErrorFormat;
import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.internal.store.jdbc.SchemaInitialization;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.context.annotation.AdviceMode;

/**
 * The properties under {@code ratelimit}, except {@code ratelimit.limits}, which {@link ConfiguredLimits} reads.
 *
 * @param enabled Whether rate limiting is enabled. If false, the RateLimiter bean allows every call.
 * @param store Store that holds the buckets. Defaults to custom if there is a RateLimitStore bean, otherwise to redis
 *     if there is a Redis connection factory or URL, and otherwise to memory.
 * @param repository Repository for overrides and run-time limits. Defaults to the store type if the store is redis or
 *     jdbc, and otherwise to memory.
 * @param onStoreFailure How calls are handled while a store is unreachable. Each limit can override this value.
 * @param keySecret Secret for computing bucket ids as an HMAC, so that a guessable key cannot be recovered from its id.
 *     Changing the secret starts new buckets.
 * @param previousKeySecrets Earlier values of the key secret. Overrides that were stored under these secrets still
 *     apply.
 * @param maxWaitingRequests Maximum number of requests that can wait for a permit without holding a thread. A single
 *     key can use at most half of this number.
 * @param headers Quota headers to include in responses. Retry-After is sent regardless of this value.
 * @param errorFormat Format of error response bodies. Defaults to "problem" if Spring's problem details are enabled.
 * @param trustedProxies Addresses or CIDR blocks of the proxies that are trusted to report a client's address, or
 *     "none".
 * @param clientAddressHeader Header in which trusted proxies send the client's address. Defaults to X-Forwarded-For, or
 *     to Forwarded if Spring Boot is configured for RFC 7239.
 * @param ipv6Prefix Number of leading bits of an IPv6 address that identify one client.
 * @param allowlist Callers that no rate limit or quota counts. Each entry is an address, a CIDR block or "user:" followed
 *     by a user name.
 * @param denylist Callers whose requests are rejected with status 403. Entries have the same form as in the allowlist.
 */
@ConfigurationProperties("ratelimit")
public record RateLimitProperties(
        @DefaultValue("true") boolean enabled,
        @Nullable StoreType store,
        @Nullable RepositoryType repository,
        @DefaultValue("local") OnStoreFailure onStoreFailure,
        @Nullable String keySecret,
        @DefaultValue List<String> previousKeySecrets,
        @DefaultValue("2000") int maxWaitingRequests,
        @DefaultValue("x-ratelimit") QuotaHeaders headers,
        @Nullable ErrorFormat errorFormat,
        @Nullable List<String> trustedProxies,
        @Nullable String clientAddressHeader,
        @DefaultValue("64") int ipv6Prefix,
        @DefaultValue List<String> allowlist,
        @DefaultValue List<String> denylist,
        @DefaultValue Aop aop,
        @DefaultValue Memory memory,
        @DefaultValue Redis redis,
        @DefaultValue Custom custom,
        @DefaultValue Jdbc jdbc,
        @DefaultValue Policies policies,
        @DefaultValue Login login,
        @DefaultValue Overload overload,
        @DefaultValue Api api) {

    /** @param enabled Whether to protect every Spring Security password check against brute-force attacks. */
    record Login(@DefaultValue("false") boolean enabled) {}

    /** @param enabled Whether to declare the adaptive limit "overload", which rejects the requests that the service cannot serve. */
    record Overload(@DefaultValue("false") boolean enabled) {}

    /**
     * @param enabled Whether run-time policies apply. If false, the policies remain stored, and can still be listed and
     *     deleted.
     */
    public record Policies(@DefaultValue("true") boolean enabled) {}

    public enum RepositoryType {
        MEMORY,
        REDIS,
        JDBC
    }

    /**
     * @param mode Whether the annotation is applied by proxies or by AspectJ load-time weaving. Weaving also intercepts
     *     calls within a bean.
     */
    record Aop(@DefaultValue("proxy") AdviceMode mode) {}

    /**
     * @param maxKeys Maximum number of buckets that are stored in memory or cached from a shared store. Defaults to the
     *     number that fits in a tenth of the heap.
     */
    public record Memory(@Nullable Long maxKeys) {

        public CacheBudget createBudget() {
            return maxKeys == null
                    ? CacheBudget.ofBytes(Runtime.getRuntime().maxMemory() / 10)
                    : CacheBudget.ofKeys(new ConfigValue(maxKeys.toString(), "ratelimit.memory.max-keys")
                            .parseLong(1, Integer.MAX_VALUE));
        }
    }

    /**
     * @param url URL of a Redis server to use instead of the application's, such as redis://user:password@host:6379/0.
     * @param keyPrefix Prefix of every Redis key. Defaults to "ratelimit:", followed by the application name and ":".
     * @param timeout Timeout for one round trip, after which Redis is considered unreachable.
     */
    public record Redis(
            @Nullable String url,
            @Nullable String keyPrefix,
            @DefaultValue("250ms") Duration timeout) {
        public Redis {
            validateTimeout(timeout, "ratelimit.redis");
        }

        /** Omits the URL, which may contain a password. */
        @Override
        public String toString() {
            return "Redis";
        }
    }

    /**
     * @param keyPrefix Prefix of every key. Defaults to "ratelimit:", followed by the application name and ":".
     * @param timeout Timeout for one round trip, after which the store is considered unreachable.
     */
    public record Custom(
            @Nullable String keyPrefix, @DefaultValue("1s") Duration timeout) {
        public Custom {
            validateTimeout(timeout, "ratelimit.custom");
        }
    }

    private static void validateTimeout(Duration timeout, String propertyPrefix) {
        if (timeout.toMillis() < 1) {
            throw new ConfigValue(timeout.toString(), propertyPrefix + ".timeout")
                    .createInvalidException("which is too short", "Set a timeout of at least 1ms");
        }
    }

    /**
     * @param keyPrefix Prefix of every bucket key, which also scopes the run-time policies. Defaults to "ratelimit:",
     *     followed by the application name and ":".
     * @param timeout Timeout for one batch of checks, after which the database is considered unreachable.
     * @param initializeSchema When to create the database tables.
     * @param refusalHistory Whether to record rejections in the ratelimit_refusal table.
     * @param retention How long recorded rejections are retained. The value must have a unit, such as 90d.
     */
    public record Jdbc(
            @Nullable String keyPrefix,
            @DefaultValue("1s") Duration timeout,
            @DefaultValue("embedded") SchemaInitialization initializeSchema,
            @DefaultValue("false") boolean refusalHistory,
            @DefaultValue("90d") String retention) {
        public Jdbc {
            validateTimeout(timeout, "ratelimit.jdbc");
        }

        /**
         * Parses {@code retention} and requires a unit. Spring Boot's binding would read {@code 90} as milliseconds,
         * which would purge the entire history.
         */
        public Duration parseRetention() {
            return new ConfigValue(retention, "ratelimit.jdbc.retention").parseWindow();
        }
    }

    /**
     * @param enabled Whether to serve the management API at /api/v1/rate-limits.
     * @param adminRole Role or authority that is required for every write operation.
     * @param serviceRole Role or authority that may check and consume other users' quotas.
     */
    public record Api(
            @DefaultValue("false") boolean enabled,
            @DefaultValue("ADMIN") String adminRole,
            @DefaultValue("SERVICE") String serviceRole) {}

    /** Omits all values, because they include the key secrets. */
    @Override
    public String toString() {
        return "RateLimitProperties";
    }
}
