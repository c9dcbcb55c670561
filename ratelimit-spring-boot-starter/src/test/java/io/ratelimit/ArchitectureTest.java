package io.ratelimit;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.fields;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaCall;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.domain.properties.HasOwner;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.policy.PolicyService;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ThreadFactory;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.util.StringUtils;

/**
 * Enforces the package dependencies in docs/architecture.md, and the separation of the public API from internal code.
 */
class ArchitectureTest {
    private static final String INTERNAL_PACKAGE_PREFIX = "io.ratelimit.internal.";
    private static final JavaClasses MAIN_CLASSES = new ClassFileImporter().importPath("target/classes");

    /** Each package, with its subpackages, may use {@code platform}, {@code config} and the packages that are listed for it. */
    @ParameterizedTest
    @CsvSource({
        "platform, ''",
        "config, ''",
        "model, ''",
        "caller, ''",
        "algorithm, model",
        "definition, model caller",
        "expression, model caller definition",
        "store, model caller definition algorithm",
        "engine, model caller definition expression store",
        "adapter, model caller definition expression store engine",
        "policy, model caller definition store adapter",
        "telemetry, model caller definition algorithm store engine policy",
        "admin, model caller definition store engine adapter policy telemetry",
        "properties, definition store adapter",
        "startup, model definition expression algorithm store engine adapter policy properties"
    })
    void packageUsesOnlyLowerLayers(String name, String lowerLayers) {
        String[] allowedPackages = Stream.of(
                        StringUtils.tokenizeToStringArray(name + " platform config " + lowerLayers, " "))
                .map(layer -> INTERNAL_PACKAGE_PREFIX + layer + "..")
                .toArray(String[]::new);
        noClasses()
                .that()
                .resideInAPackage(INTERNAL_PACKAGE_PREFIX + name + "..")
                .should()
                .dependOnClassesThat(JavaClass.Predicates.resideInAnyPackage(
                                INTERNAL_PACKAGE_PREFIX + ".", "io.ratelimit.autoconfigure")
                        .and(JavaClass.Predicates.resideOutsideOfPackages(allowedPackages)))
                .check(MAIN_CLASSES);
    }

    @Test
    void algorithmsUseOnlyTheModelAndBucket4j() {
        noClasses()
                .that()
                .resideInAPackage(INTERNAL_PACKAGE_PREFIX + "algorithm..")
                .should()
                .dependOnClassesThat()
                .resideOutsideOfPackages(
                        INTERNAL_PACKAGE_PREFIX + "algorithm..",
                        INTERNAL_PACKAGE_PREFIX + "model",
                        "io.ratelimit.annotation",
                        "io.github.bucket4j..",
                        "org.jspecify..",
                        "java..")
                .check(MAIN_CLASSES);
    }

    @Test
    void adminInterfacesReachLimitsAndPoliciesOnlyThroughTheAdminService() {
        noClasses()
                .that()
                .resideInAPackage("..internal.admin.*")
                .should()
                .dependOnClassesThat(JavaClass.Predicates.resideInAnyPackage(
                                "..internal.engine..", "..internal.store..", "..policy.registry")
                        .or(JavaClass.Predicates.belongToAnyOf(PolicyService.class, LimitRegistry.class)))
                .check(MAIN_CLASSES);
    }

    @Test
    void onlyTheThreadPackageCreatesThreads() {
        noClasses()
                .that()
                .resideOutsideOfPackage(INTERNAL_PACKAGE_PREFIX + "platform.thread")
                .should()
                .callConstructorWhere(JavaCall.Predicates.target(
                        HasOwner.Predicates.With.owner(JavaClass.Predicates.assignableTo(Thread.class)
                                .or(JavaClass.Predicates.assignableTo(ThreadFactory.class))
                                .or(JavaClass.Predicates.assignableTo(ExecutorService.class)))))
                .orShould()
                .dependOnClassesThat()
                .belongToAnyOf(Executors.class, Thread.Builder.class, ForkJoinPool.class, java.util.Timer.class)
                .check(MAIN_CLASSES);
    }

    @Test
    void packagesHaveNoDependencyCycles() {
        slices().matching("io.ratelimit.(**)").should().beFreeOfCycles().check(MAIN_CLASSES);
    }

    @Test
    void publicApiDoesNotDependOnInternalPackages() {
        noClasses()
                .that()
                .resideInAnyPackage("io.ratelimit", "io.ratelimit.spi")
                .should()
                .dependOnClassesThat()
                .resideInAPackage(INTERNAL_PACKAGE_PREFIX + ".")
                .check(MAIN_CLASSES);
    }

    /** Checks the list of public types. Each type that is added to the list must stay backward compatible. */
    @Test
    void publicTypesMatchExpectedListAndHaveJavadoc() throws IOException {
        List<String> publicTypeNames = new ArrayList<>();
        for (String module : List.of("ratelimit-annotations", "ratelimit-spring-boot-starter", "ratelimit-test")) {
            Path sourceRoot = Path.of("..", module, "src/main/java/io/ratelimit");
            try (Stream<Path> files = Files.walk(sourceRoot)) {
                for (Path file : files.filter(Files::isRegularFile)
                        .filter(file -> !file.startsWith(sourceRoot.resolve("internal")))
                        .toList()) {
                    String source = Files.readString(file);
                    if (source.contains("\npublic ")) {
                        assertThat(source.substring(0, source.indexOf("\npublic ")))
                                .as("the Javadoc of %s", file)
                                .contains("\n/**");
                        publicTypeNames.add(sourceRoot
                                .relativize(file)
                                .toString()
                                .replace('\\', '.')
                                .replace('/', '.')
                                .replace(".java", ""));
                    }
                }
            }
        }
        assertThat(publicTypeNames)
                .containsExactlyInAnyOrder(
                        "CallerDeniedException",
                        "Decision",
                        "InvalidRateLimitRequestException",
                        "LoginLockouts",
                        "Permit",
                        "RateLimitEvent",
                        "RateLimitExceededException",
                        "RateLimitException",
                        "RateLimitExchangeFilter",
                        "RateLimitInterceptor",
                        "RateLimitListener",
                        "RateLimitOkHttpInterceptor",
                        "RateLimitRequest",
                        "RateLimitUnavailableException",
                        "RateLimiter",
                        "Usage",
                        "annotation.Algorithm",
                        "annotation.Mode",
                        "annotation.OnStoreFailure",
                        "annotation.RateLimited",
                        "autoconfigure.RateLimitAutoConfiguration",
                        "spi.RateLimitStore",
                        "spi.Ticker",
                        "test.AutoConfigureRateLimits",
                        "test.RateLimitStoreContract",
                        "test.RateLimitTester");
    }

    @ParameterizedTest
    @CsvSource({
        "io.github.bucket4j.., algorithm",
        "io.lettuce.., store.redis",
        "org.apache.kafka.., adapter.listener.kafka",
        "jakarta.jms.., adapter.listener.jms",
    })
    void onlyOnePackageDependsOnEachLibrary(String libraryPackage, String packageName) {
        noClasses()
                .that()
                .resideOutsideOfPackage(INTERNAL_PACKAGE_PREFIX + packageName)
                .should()
                .dependOnClassesThat()
                .resideInAPackage(libraryPackage)
                .check(MAIN_CLASSES);
    }

    @Test
    void onlySpringInternalsUsesFieldReflection() {
        noClasses()
                .that()
                .doNotHaveSimpleName("SpringInternals")
                .should()
                .dependOnClassesThat()
                .belongToAnyOf(DirectFieldAccessor.class, Field.class)
                .check(MAIN_CLASSES);
    }

    @Test
    void requestAndResultFieldsAreFinal() {
        fields().that()
                .areDeclaredInClassesThat()
                .haveNameMatching(
                        ".*\\.(LimitRequest|LimitResult|BucketQuery|Quota|Variables|DefaultRateLimiter\\$FluentRequest)")
                .should()
                .haveModifier(JavaModifier.FINAL)
                .check(MAIN_CLASSES);
    }
}
