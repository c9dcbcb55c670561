package io.ratelimit.internal.adapter.http.address;

import inet.ipaddr.IPAddress;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.platform.net.Addresses;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.cloud.CloudPlatform;
import org.springframework.boot.context.properties.bind.BindResult;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;

/**
 * The proxies that are trusted, and the header from which the client address is read.
 *
 * @param listedNetworks the networks in {@code ratelimit.trusted-proxies}
 * @param trustsPrivate whether every private address is also trusted
 * @param tomcatReadsHeader whether the address that Tomcat's {@code RemoteIpValve} resolves is accepted; false if the
 *     configured header differs from the header that the valve reads
 * @param trustsNone whether {@code ratelimit.trusted-proxies} is {@code none}, which also overrides Tomcat's valve
 */
public record TrustedProxies(
        List<IPAddress> listedNetworks,
        boolean trustsPrivate,
        String headerName,
        boolean tomcatReadsHeader,
        boolean trustsNone) {
    static final String FORWARDED_FOR = "X-Forwarded-For";
    static final String FORWARDED = "Forwarded";

    /** The values of Spring Boot's forwarded header strategy, including every name that a supported version uses. */
    private enum ForwardHeadersStrategy {
        NONE,
        NATIVE,
        WEB_SERVER,
        FRAMEWORK
    }

    /**
     * Creates the proxy configuration. Spring Boot's forwarded header properties supply the defaults if
     * {@code trustedEntries} or {@code configuredHeader} is null.
     */
    public static TrustedProxies of(
            @Nullable List<String> trustedEntries, @Nullable String configuredHeader, Environment environment) {
        Binder binder = Binder.get(environment);
        ForwardHeadersStrategy strategy = resolveStrategy(binder, environment);
        boolean isRfc7239 = binder.bind("server.request.header.forwarded.naming", String.class)
                .map(naming -> Names.canonicalizeName(naming).equals("rfc7239"))
                .orElseGet(() -> false);
        String headerName = configuredHeader != null ? configuredHeader.strip() : isRfc7239 ? FORWARDED : FORWARDED_FOR;
        String tomcatHeaderName = binder.bind("server.tomcat.remoteip.remote-ip-header", String.class)
                .orElseGet(() -> FORWARDED_FOR);
        boolean trustDisabled = trustedEntries != null
                && trustedEntries.size() == 1
                && trustedEntries.getFirst().strip().equalsIgnoreCase("none");
        TrustedProxies proxies = new TrustedProxies(
                trustedEntries == null || trustDisabled
                        ? List.of()
                        : trustedEntries.stream()
                                .map(TrustedProxies::parseNetwork)
                                .toList(),
                strategy == ForwardHeadersStrategy.FRAMEWORK
                        ? trustedEntries == null
                        : strategy != ForwardHeadersStrategy.NONE && !trustDisabled,
                headerName,
                (configuredHeader == null && !isRfc7239) || headerName.equalsIgnoreCase(tomcatHeaderName),
                trustDisabled);
        if (configuredHeader != null) {
            proxies.validateHeader(new ConfigValue(configuredHeader, "ratelimit.client-address-header"));
        }
        return proxies;
    }

    /**
     * Returns true if the application sets {@code ratelimit.trusted-proxies}, or a forwarded header strategy other than
     * {@code none}.
     */
    public static boolean isConfigured(@Nullable List<String> trustedEntries, Environment environment) {
        return (trustedEntries != null && !trustedEntries.isEmpty())
                || findConfiguredStrategy(Binder.get(environment)).orElse(ForwardHeadersStrategy.NONE)
                        != ForwardHeadersStrategy.NONE;
    }

    private static ForwardHeadersStrategy resolveStrategy(Binder binder, Environment environment) {
        CloudPlatform platform = CloudPlatform.getActive(environment);
        return findConfiguredStrategy(binder)
                .orElse(
                        platform != null && platform.isUsingForwardHeaders()
                                ? ForwardHeadersStrategy.NATIVE
                                : ForwardHeadersStrategy.NONE);
    }

    private static Optional<ForwardHeadersStrategy> findConfiguredStrategy(Binder binder) {
        return Stream.of("server.request.header.forwarded.strategy", "server.forward-headers-strategy")
                .map(propertyName -> binder.bind(propertyName, ForwardHeadersStrategy.class))
                .filter(BindResult::isBound)
                .map(BindResult::get)
                .findFirst();
    }

    private static IPAddress parseNetwork(String entry) {
        IPAddress network = Addresses.parseCidrBlock(entry);
        if (network == null) {
            throw new ConfigValue(entry, "An entry of ratelimit.trusted-proxies")
                    .createInvalidException(
                            "which is neither an address nor a CIDR block", "Write it as 10.0.0.7 or 10.0.0.0/8");
        }
        return network;
    }

    private void validateHeader(ConfigValue headerValue) {
        if (!headerName.matches("[\\w.-]+")) {
            throw headerValue.createInvalidException(
                    "which is not a valid header name", "Specify one header name, such as X-Real-IP");
        }
        if (listedNetworks.isEmpty() && !trustsPrivate) {
            throw headerValue.createInvalidException(
                    "but no proxy is trusted to send it", "List the proxy's addresses in ratelimit.trusted-proxies");
        }
    }
}
