package io.ratelimit.internal.adapter.http.address;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Logs a warning for an untrusted public address that forwards requests for more than one client, because that address
 * is probably a load balancer.
 */
final class UnlistedProxyDetector {
    private static final Logger log = LoggerFactory.getLogger(UnlistedProxyDetector.class);

    /** Any client can send a forwarding header, so the number of warnings is bounded. */
    private static final int MAX_WARNINGS = 5;

    private final Cache<String, Integer> firstClientHashes =
            Caffeine.newBuilder().maximumSize(1000).executor(Runnable::run).build();
    private final Set<String> reportedAddresses = ConcurrentHashMap.newKeySet();

    void recordForwardedClient(String proxyAddress, String clientAddress) {
        if (reportedAddresses.size() < MAX_WARNINGS
                && firstClientHashes.get(proxyAddress, _ -> clientAddress.hashCode()) != clientAddress.hashCode()
                && reportedAddresses.add(proxyAddress)) {
            log.warn(
                    "An untrusted public address forwards requests for several clients, which all share its bucket. If"
                            + " the address is your proxy, add it to ratelimit.trusted-proxies: address={}",
                    proxyAddress);
        }
    }
}
