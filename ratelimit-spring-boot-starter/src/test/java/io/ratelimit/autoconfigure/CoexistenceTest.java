package io.ratelimit.autoconfigure;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.annotation.Bean;

/** Tests that the starter coexists with an application's own beans, properties and dependencies. */
class CoexistenceTest {

    @Test
    void starterBeanNamesDoNotCollideWithApplicationBeans() {
        for (Server server : List.of(Server.TOMCAT, Server.NETTY)) {
            try (TestApp app =
                    server.start(List.of(ApplicationBeans.class), "management.endpoints.web.exposure.include=*")) {
                ConfigurableListableBeanFactory beanFactory = app.getContext().getBeanFactory();

                assertThat(beanFactory.getBean("rateLimiter")).isEqualTo("theirs");
                assertThat(beanFactory.getBeansOfType(RateLimiter.class)).hasSize(1);
                assertThat(beanFactory.getBeanDefinitionNames())
                        .filteredOn(beanName -> String.valueOf(
                                        beanFactory.getBeanDefinition(beanName).getResourceDescription())
                                .contains("io/ratelimit/autoconfigure/"))
                        .hasSizeGreaterThan(20)
                        .allMatch(beanName -> beanName.startsWith("io.ratelimit."));
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"ratelimit.version", "ratelimit.starter.version", "ratelimit.skip-tests"})
    void ignoresBuildPropertiesUnderRatelimitPrefix(String propertyName) {
        Contexts.createRunner()
                .withSystemProperties(propertyName + "=0.1.0")
                .run(context -> assertThat(context).hasNotFailed());
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "ratelimit.enable",
                "ratelimit.trusted-proxy",
                "ratelimit.redis.timeut",
                "ratelimit.search.limit",
                "ratelimit.limit.api.windw"
            })
    void misspelledStarterPropertyFailsStartup(String propertyName) {
        Contexts.assertStartupFails(
                Contexts.createRunner().withSystemProperties(propertyName + "=1"), propertyName, "is not a property");
    }

    @ParameterizedTest
    @Tag("slow")
    @ValueSource(strings = {"bucket4j-core-7.6.0.jar", "bucket4j-core-8.1.0.jar"})
    void olderBucket4jFirstOnClassPathFailsStartup(String jarName) throws IOException {
        String classPath =
                Path.of("target/old-bucket4j", jarName) + File.pathSeparator + System.getProperty("java.class.path");

        assertThat(OptionalLibrariesTest.runInForkedJvm(
                        classPath, "--spring.main.web-application-type=none", "--ratelimit.store=memory"))
                .contains("APPLICATION FAILED TO START", jarName, "Exclude bucket4j-core");
    }

    static class ApplicationBeans {
        @Bean({"rateLimiter", "rateLimits", "rateLimitStore", "rateLimitEvents", "rateLimiterHealthContributor"})
        String applicationBean() {
            return "theirs";
        }
    }
}
