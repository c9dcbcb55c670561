package io.ratelimit.internal.platform.boot;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.NullSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;

class VersionCheckTest {
    @ParameterizedTest
    @ValueSource(strings = {"1.5.22.RELEASE", "2.7.18", "3.0.0", "3.4.13", "3.4.0-SNAPSHOT"})
    void rejectsOlderBootVersionAndNamesSupportedVersions(String bootVersion) {
        assertThatThrownBy(() -> VersionCheck.validateVersions(bootVersion, false))
                .hasMessageContainingAll(bootVersion, "3.5 and 4.x");
    }

    @ParameterizedTest
    @NullSource
    @ValueSource(strings = {"3.5.0", "3.5.16", "4.0.0", "4.2.0", "10.0.0"})
    void acceptsSupportedOrUnknownBootVersion(String bootVersion) {
        assertThatNoException().isThrownBy(() -> VersionCheck.validateVersions(bootVersion, true));
    }

    @Test
    void onlyBoot3RequiresNewerJacksonAnnotations() {
        assertThatThrownBy(() -> VersionCheck.validateVersions("3.5.0", false))
                .hasMessageContainingAll("jackson-annotations", "2.21");
        assertThatNoException().isThrownBy(() -> VersionCheck.validateVersions("4.0.0", false));
    }

    @Test
    void versionCheckIsRegisteredAsApplicationInitializer() {
        assertThat(new SpringApplication().getInitializers()).hasAtLeastOneElementOfType(VersionCheck.class);
    }
}
