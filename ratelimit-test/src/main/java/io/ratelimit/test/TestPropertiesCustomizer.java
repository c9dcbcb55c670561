package io.ratelimit.test;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.test.autoconfigure.OverrideAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;

/**
 * Sets the properties that isolate a test from the buckets and policies of a real deployment. This type is a record
 * because Spring uses its {@code equals} and {@code hashCode} in the context cache key.
 */
record TestPropertiesCustomizer(boolean inMemory, boolean sliceTest) implements ContextCustomizer {

    @Override
    public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration configuration) {
        Map<String, Object> properties = new HashMap<>(Map.of(
                "ratelimit.enabled", "true",
                "ratelimit.repository", "memory",
                "ratelimit.jdbc.refusal-history", "false",
                "ratelimit.redis.key-prefix", "ratelimit-test:" + UUID.randomUUID() + ":"));
        properties.put("ratelimit.custom.key-prefix", properties.get("ratelimit.redis.key-prefix"));
        properties.put("ratelimit.jdbc.key-prefix", properties.get("ratelimit.redis.key-prefix"));
        properties.put("io.ratelimit.test.namespace-prefix", properties.get("ratelimit.redis.key-prefix") + "@");
        if (inMemory) {
            properties.put("ratelimit.store", "memory");
            properties.put("io.ratelimit.test.in-memory", "true");
        }
        if (sliceTest) {
            properties.put("io.ratelimit.test.slice", "true");
        }
        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("ratelimit-test", properties));
    }

    static final class Factory implements ContextCustomizerFactory {

        @Override
        public @Nullable ContextCustomizer createContextCustomizer(
                Class<?> testClass, List<ContextConfigurationAttributes> attributes) {
            AutoConfigureRateLimits annotation =
                    TestContextAnnotationUtils.findMergedAnnotation(testClass, AutoConfigureRateLimits.class);
            if (annotation == null) {
                return null;
            }
            OverrideAutoConfiguration overrideAnnotation =
                    TestContextAnnotationUtils.findMergedAnnotation(testClass, OverrideAutoConfiguration.class);
            return new TestPropertiesCustomizer(
                    annotation.inMemory(), overrideAnnotation != null && !overrideAnnotation.enabled());
        }
    }
}
