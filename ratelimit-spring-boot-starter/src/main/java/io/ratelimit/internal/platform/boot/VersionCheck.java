package io.ratelimit.internal.platform.boot;

import io.ratelimit.internal.config.InvalidLimitException;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.SpringBootVersion;
import org.springframework.context.ApplicationContextInitializer;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.util.ClassUtils;

/**
 * Fails startup on an unsupported Spring Boot version, before a missing class causes a less clear error. This class is
 * an initializer because every Spring Boot version discovers initializers in the same way, and runs them before it
 * reads any configuration class.
 */
final class VersionCheck implements ApplicationContextInitializer<ConfigurableApplicationContext> {
    /**
     * An annotation that the starter's Jackson 3 requires. It belongs to {@code jackson-annotations}, whose version the
     * application's Jackson 2 determines.
     */
    static final String JACKSON_2_21_CLASS_NAME = "com.fasterxml.jackson.annotation.JsonSerializeAs";

    @Override
    public void initialize(ConfigurableApplicationContext context) {
        validateVersions(
                SpringBootVersion.getVersion(),
                ClassUtils.isPresent(JACKSON_2_21_CLASS_NAME, VersionCheck.class.getClassLoader()));
    }

    /** Throws if a version is unsupported. Accepts a null {@code bootVersion}, which a repackaged jar may report. */
    static void validateVersions(@Nullable String bootVersion, boolean hasJackson221) {
        if (bootVersion == null) {
            return;
        }
        if (bootVersion.matches("([12]|3\\.[0-4])\\..*")) {
            throw new InvalidLimitException(
                    "Spring Boot",
                    "is " + bootVersion + ", but the rate limiter supports Spring Boot 3.5 and 4.x",
                    "Upgrade Spring Boot, or remove ratelimit-spring-boot-starter");
        }
        if (bootVersion.startsWith("3.") && !hasJackson221) {
            throw new InvalidLimitException(
                    "jackson-annotations",
                    "is older than 2.21, which the rate limiter needs on Spring Boot " + bootVersion,
                    "Upgrade to Spring Boot 3.5.13 or later, or set the build property jackson-bom.version to 2.21.4");
        }
    }
}
