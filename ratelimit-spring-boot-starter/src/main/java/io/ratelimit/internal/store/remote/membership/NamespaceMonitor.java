package io.ratelimit.internal.store.remote.membership;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.spi.Ticker;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.DigestUtils;

/**
 * Detects applications that use the same namespace for a limit but define the limit differently, and therefore do not
 * share its buckets. Runs on the event loop.
 */
public final class NamespaceMonitor {
    private static final Logger log = LoggerFactory.getLogger(NamespaceMonitor.class);
    private static final long DEFINITION_TTL_MILLIS = 15_000;

    /** An application's name, and the settings of its limit that determine which bucket a key maps to. */
    private record Definition(String application, String name, String algorithm, String window, String keySecret)
            implements Json.Value {

        Stream<String> describeDifferencesFrom(Definition localDefinition) {
            return Stream.of(
                            name.equals(localDefinition.name) ? "" : "the name " + name,
                            algorithm.equals(localDefinition.algorithm) ? "" : "the algorithm " + algorithm,
                            window.equals(localDefinition.window) ? "" : "the window " + window,
                            keySecret.equals(localDefinition.keySecret) ? "" : "another key secret")
                    .filter(difference -> !difference.isEmpty())
                    .map(difference -> application + " has " + difference);
        }
    }

    private final DriverKeyValueStore keyValueStore;
    private final RemoteStoreOptions options;
    private final Ticker ticker;

    public NamespaceMonitor(DriverKeyValueStore keyValueStore, RemoteStoreOptions options, Ticker ticker) {
        this.keyValueStore = keyValueStore;
        this.options = options;
        this.ticker = ticker;
    }

    public void compareDefinitions(Limit limit) {
        if (limit.getDefinition().namespace() == null) {
            return;
        }
        Quota quota = limit.getEffectiveQuota(null, ticker);
        Definition localDefinition = new Definition(
                options.application(),
                limit.getName(),
                Names.formatEnum(quota.algorithm()),
                quota.window().toString(),
                limit.getIdGenerator().getSecretId());
        String definitionJson = Json.write(localDefinition);
        keyValueStore
                .getMemberLists()
                .registerMemberAsync(
                        options.keyPrefix() + "definitions:{" + Names.canonicalizeName(limit.getName()) + "}",
                        DigestUtils.md5DigestAsHex(definitionJson.getBytes(UTF_8)),
                        definitionJson,
                        DEFINITION_TTL_MILLIS,
                        options.timeout().toNanos())
                .thenAccept(memberList -> reportDifferences(
                        limit,
                        memberList.payloadsById().values().stream()
                                .flatMap(remoteDefinitionJson -> Json.read(remoteDefinitionJson, Definition.class)
                                        .describeDifferencesFrom(localDefinition))
                                .distinct()
                                .collect(Collectors.joining("; "))));
    }

    private static void reportDifferences(Limit limit, String differences) {
        String previousDifferences = requireNonNullElse(limit.getNamespaceConflict(), "");
        limit.setNamespaceConflict(differences.isEmpty() ? null : differences);
        if (!differences.isEmpty() && !differences.equals(previousDifferences)) {
            log.warn(
                    "Applications in one namespace disagree on a limit, so they use separate buckets: limit={} namespace={} difference={}",
                    limit.getName(),
                    limit.getDefinition().namespace(),
                    Json.write(differences));
        } else if (differences.isEmpty() && !previousDifferences.isEmpty()) {
            log.info("The applications in a namespace agree on a limit again: limit={}", limit.getName());
        }
    }
}
