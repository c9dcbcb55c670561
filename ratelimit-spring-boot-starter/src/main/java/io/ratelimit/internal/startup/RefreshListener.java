package io.ratelimit.internal.startup;

import static java.util.Objects.requireNonNull;

import io.ratelimit.RateLimiter;
import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.properties.ConfiguredLimits;
import io.ratelimit.internal.properties.RawProperty;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.cloud.context.environment.EnvironmentChangeEvent;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;

/**
 * Reloads the limits on a Spring Cloud refresh. The new limits are first validated in a separate registry, so the
 * previous limits remain effective if the new configuration is invalid.
 */
public final class RefreshListener implements ApplicationListener<EnvironmentChangeEvent> {
    private static final Logger log = LoggerFactory.getLogger(RateLimiter.class);

    /** The global properties that {@link ConfiguredAccessLists} applies on a refresh. */
    private static final List<String> REFRESHABLE_PROPERTIES = List.of("allowlist", "denylist");

    private final ApplicationContext context;
    private final Map<String, ConfigValue> initialProperties;

    public RefreshListener(ApplicationContext context) {
        this.context = context;
        this.initialProperties = RawProperty.readGlobalProperties(context.getEnvironment());
    }

    @Override
    public synchronized void onApplicationEvent(EnvironmentChangeEvent event) {
        LimitRegistry limits = context.getBean(LimitRegistry.class);
        try {
            refreshLimits(limits);
            log.info("The limits are refreshed: limits={}", limits.getLimits().size());
        } catch (InvalidLimitException invalidLimit) {
            limits.rejectConfiguration(requireNonNull(invalidLimit.getMessage()));
            log.error(
                    "The refreshed configuration is invalid, so the previous limits remain effective. {}",
                    invalidLimit.getMessage());
        }
        Map<String, ConfigValue> currentProperties = RawProperty.readGlobalProperties(context.getEnvironment());
        List<String> changedProperties = Stream.concat(
                        currentProperties.entrySet().stream(), initialProperties.entrySet().stream())
                .filter(entry ->
                        !Objects.equals(currentProperties.get(entry.getKey()), initialProperties.get(entry.getKey())))
                .filter(entry -> REFRESHABLE_PROPERTIES.stream().noneMatch(entry.getKey()::startsWith))
                .map(entry -> entry.getValue().origin())
                .distinct()
                .toList();
        if (!changedProperties.isEmpty()) {
            log.warn("These properties have changed, and take effect only after a restart: {}", changedProperties);
        }
    }

    private void refreshLimits(LimitRegistry limits) {
        LimitInitializer initializer = context.getBean(LimitInitializer.class);
        LimitedMethodRegistry methodRegistry = context.getBean(LimitedMethodRegistry.class);
        ObjectProvider<WebSupport> webSupportProvider = context.getBeanProvider(WebSupport.class);
        ConfiguredLimits refreshedLimits = ConfiguredLimits.of(
                context.getEnvironment(), context.getBeanProvider(ConfiguredLimits.BuiltInLimits.class));

        LimitRegistry dryRunRegistry = limits.createValidationRegistry(refreshedLimits);
        initializer.validateLimits(dryRunRegistry, methodRegistry.createDryRunCopy(dryRunRegistry));
        webSupportProvider.ifAvailable(webSupport -> webSupport.pathLimits().compileRoutes(dryRunRegistry));

        context.getBean(PolicyService.class).updateDeclaredLimits(() -> {
            try {
                methodRegistry.redeclareLimits(refreshedLimits);
                initializer.validateLimits(limits, methodRegistry);
                webSupportProvider.ifAvailable(
                        webSupport -> webSupport.pathLimits().loadRoutes());
            } finally {
                limits.getLimits().forEach(Limit::endRebinding);
            }
        });
    }
}
