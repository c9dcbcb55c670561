package io.ratelimit;

import org.springframework.boot.autoconfigure.AutoConfigurationImportFilter;
import org.springframework.boot.autoconfigure.AutoConfigurationMetadata;
import org.springframework.context.EnvironmentAware;
import org.springframework.core.env.Environment;

/**
 * Enables the auto-configurations of Spring Cloud Gateway and Flyway only if the application sets the property
 * {@code gateway} or {@code spring.flyway.locations}, respectively. Otherwise they would apply to every application on
 * the test class path.
 */
public final class OptInAutoConfigurationFilter implements AutoConfigurationImportFilter, EnvironmentAware {
    private Environment environment;

    @Override
    public void setEnvironment(Environment environment) {
        this.environment = environment;
    }

    @Override
    public boolean[] match(String[] configurationClassNames, AutoConfigurationMetadata metadata) {
        boolean[] matches = new boolean[configurationClassNames.length];
        for (int i = 0; i < matches.length; i++) {
            matches[i] = isEnabled(String.valueOf(configurationClassNames[i]));
        }
        return matches;
    }

    private boolean isEnabled(String className) {
        if (className.startsWith("org.springframework.cloud.gateway.")) {
            // Gateway's class path check fails startup if Spring MVC is also on the class path.
            return environment.containsProperty("gateway") && !className.contains("ClassPathWarning");
        }
        return !className.startsWith("org.springframework.boot.flyway.")
                || environment.containsProperty("spring.flyway.locations");
    }
}
