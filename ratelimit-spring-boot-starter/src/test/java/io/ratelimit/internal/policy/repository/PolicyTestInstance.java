package io.ratelimit.internal.policy.repository;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.context.annotation.Configurations;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/** An application with one declared limit, {@code api}, which allows 2 calls per day for each caller. */
final class PolicyTestInstance implements AutoCloseable {
    static final Actor ADMIN = Actor.of("admin", CallContext.NONE, null);

    private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();

    static class LimitedService {
        @RateLimited(name = "api", key = "caller")
        public void handleCall() {}
    }

    PolicyTestInstance(ManualTicker clock, List<String> properties) {
        TestPropertyValues.of("ratelimit.limits.api.limit=2", "ratelimit.limits.api.window=1d")
                .and(properties.stream().map(String::strip).toList())
                .applyTo(context);
        List<Class<?>> configurations = new ArrayList<>(List.of(RateLimitAutoConfiguration.class));
        if (context.getEnvironment().containsProperty("spring.data.redis.url")) {
            configurations.add(DataRedisAutoConfiguration.class);
        }
        if (context.getEnvironment().containsProperty("spring.datasource.url")) {
            configurations.add(DataSourceAutoConfiguration.class);
        }
        context.registerBean(LimitedService.class);
        context.registerBean(ManualTicker.class, () -> clock);
        context.register(Configurations.getClasses(AutoConfigurations.of(configurations.toArray(Class<?>[]::new))));
        context.refresh();
    }

    <T> T getBean(Class<T> type) {
        return context.getBean(type);
    }

    PolicyService getPolicyService() {
        return getBean(PolicyService.class);
    }

    /** Creates a policy for {@code resource}. {@code extraFields} contains alternating field names and values. */
    Policy createPolicy(Actor actor, String resource, int limit, String... extraFields) {
        Map<String, String> fields = new HashMap<>(Map.of("limit", "" + limit, "windowSeconds", "86400"));
        for (int i = 0; i < extraFields.length; i += 2) {
            fields.put(extraFields[i], extraFields[i + 1]);
        }
        return getPolicyService()
                .createPolicy(
                        actor,
                        policyFactory -> policyFactory.createPolicy(
                                new ConfigValue(resource, "resource"), PolicyInput.of(fields)));
    }

    Policy createPolicy(String resource, int limit, String... extraFields) {
        return createPolicy(ADMIN, resource, limit, extraFields);
    }

    /** Overrides the quota parameter {@code field} of a limit with {@code value}, as the actuator does. */
    Policy overrideField(String limitName, String field, int value) {
        return getPolicyService()
                .upsertPolicy(
                        ADMIN,
                        true,
                        policyFactory -> policyFactory.createOverride(
                                getBean(LimitRegistry.class).findLimit(limitName),
                                PolicyScope.ALL_CALLERS,
                                PolicyInput.of(Map.of(field, "" + value))));
    }

    long getEffectiveLimit(String limitName, String key) {
        return getBean(RateLimiter.class).peek(limitName, key).limit();
    }

    /** Polls the repository, and returns the effective policies. */
    List<Policy> refreshAndListPolicies() {
        getPolicyService().refreshPolicies();
        return getPolicyService().getRegistry().streamPoliciesAfter("").toList();
    }

    @Override
    public void close() {
        context.close();
    }
}
