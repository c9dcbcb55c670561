package io.ratelimit.internal.platform.boot;

import java.util.Map;
import java.util.function.Supplier;
import org.springframework.beans.factory.config.RuntimeBeanReference;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.util.ClassUtils;

/**
 * Registers the health indicator on Spring Boot 3. Spring Boot 4 removed the {@code HealthIndicator} interface from the
 * actuator jar, so the starter cannot compile against both versions, and implements the interface with a proxy.
 */
public final class Boot3Health implements ImportBeanDefinitionRegistrar {
    public static final String INDICATOR_CLASS_NAME = "org.springframework.boot.actuate.health.HealthIndicator";

    /** The name of the bean that supplies the health details. */
    public static final String DETAILS_BEAN_NAME = "io.ratelimit.healthDetails";

    static final String HEALTH_CLASS_NAME = "org.springframework.boot.actuate.health.Health";

    private final Environment environment;

    Boot3Health(Environment environment) {
        this.environment = environment;
    }

    @Override
    public void registerBeanDefinitions(AnnotationMetadata importingClassMetadata, BeanDefinitionRegistry registry) {
        boolean enabledByDefault = environment.getProperty("management.health.defaults.enabled", Boolean.class, true);
        if (environment.getProperty("management.health.rate-limiter.enabled", Boolean.class, enabledByDefault)) {
            RootBeanDefinition indicatorDefinition = new RootBeanDefinition(Boot3Health.class);
            indicatorDefinition.setFactoryMethodName("createIndicator");
            indicatorDefinition.setTargetType(loadClass(INDICATOR_CLASS_NAME));
            indicatorDefinition
                    .getConstructorArgumentValues()
                    .addIndexedArgumentValue(0, new RuntimeBeanReference(DETAILS_BEAN_NAME));
            registry.registerBeanDefinition("rateLimiterHealthContributor", indicatorDefinition);
        }
    }

    public static Object createIndicator(Supplier<Map<String, Object>> details) {
        return BootProxy.of(loadClass(INDICATOR_CLASS_NAME), "health", arguments -> buildUpHealth(details.get()));
    }

    private static Object buildUpHealth(Map<String, Object> details) throws ReflectiveOperationException {
        Object builder = loadClass(HEALTH_CLASS_NAME).getMethod("up").invoke(null);
        builder.getClass().getMethod("withDetails", Map.class).invoke(builder, details);
        return builder.getClass().getMethod("build").invoke(builder);
    }

    private static Class<?> loadClass(String className) {
        return ClassUtils.resolveClassName(className, Boot3Health.class.getClassLoader());
    }
}
