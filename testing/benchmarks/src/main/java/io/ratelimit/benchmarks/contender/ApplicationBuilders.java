package io.ratelimit.benchmarks.contender;

import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.builder.SpringApplicationBuilder;

/**
 * Creates the builders for the contenders that are Spring Boot applications. The contenders share a class path, so each
 * contender imports only its own auto-configurations.
 */
final class ApplicationBuilders {
    private ApplicationBuilders() {}

    static SpringApplicationBuilder createBuilder(Class<?> applicationClass) {
        return new SpringApplicationBuilder(applicationClass)
                .web(WebApplicationType.NONE)
                .bannerMode(Banner.Mode.OFF)
                .registerShutdownHook(false);
    }
}
