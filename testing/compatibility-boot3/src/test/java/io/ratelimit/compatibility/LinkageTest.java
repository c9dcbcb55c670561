package io.ratelimit.compatibility;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.asm.ClassReader;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;

/**
 * Checks the published classes, which are compiled against a newer Spring Boot, for linkage errors on Spring Boot 3.5.
 * The class path of this test has the older version of every optional library.
 */
@Tag("linkage")
class LinkageTest {
    @Test
    void onlyGuardedClassesRequireNewerSpringBoot() throws IOException {
        LinkageChecker checker = new LinkageChecker();
        Map<String, Set<String>> missingSymbolsByClass = new TreeMap<>();
        for (Resource file :
                new PathMatchingResourcePatternResolver().getResources("classpath*:io/ratelimit/**/*.class")) {
            String className = new ClassReader(file.getContentAsByteArray()).getClassName();
            if (!className.matches("io/ratelimit/(compatibility|fixtures)/.*")) {
                missingSymbolsByClass.put(
                        className.substring("io/ratelimit/".length()), checker.findMissingSymbols(className));
            }
        }
        missingSymbolsByClass.values().removeIf(Set::isEmpty);

        assertThat(missingSymbolsByClass)
                .containsOnlyKeys(
                        // These classes select the API to call by the version that is present at runtime.
                        "internal/platform/boot/BootHeaders",
                        "internal/platform/boot/BootHints",
                        // The method that delegates to clearThreadStateFor is called only by Spring Kafka versions that
                        // have clearThreadStateFor.
                        "internal/adapter/listener/kafka/DeferringErrorHandler",
                        // The beans of these classes are conditional on a class that requires Spring Boot 4.
                        "autoconfigure/ObservabilityConfiguration$WithHealth",
                        "autoconfigure/OutboundConfiguration$WithHttpServiceGroups",
                        "autoconfigure/HttpLibraryConfiguration$WithAnthropic",
                        "autoconfigure/HttpLibraryConfiguration$WithOpenAi",
                        "internal/telemetry/health/RateLimitHealthIndicator",
                        "internal/admin/rest/ApiVersionExemption",
                        "internal/admin/rest/ReactiveVersionExemption",
                        "internal/admin/rest/ApiVersionExemption$Strategy",
                        // GrpcConfiguration creates these classes only if Spring gRPC is present.
                        "autoconfigure/GrpcConfiguration",
                        "internal/adapter/grpc/GrpcCall",
                        "internal/adapter/grpc/GrpcCallInterceptor",
                        "internal/adapter/grpc/GrpcCallInterceptor$CompletingServerCall",
                        "internal/adapter/grpc/GrpcCallInterceptor$LimitedListener",
                        "internal/adapter/grpc/GrpcCallInterceptor$LimitedListener$1",
                        "internal/adapter/grpc/GrpcDenylistInterceptor",
                        "internal/adapter/grpc/GrpcDenylistInterceptor$1",
                        "internal/adapter/grpc/GrpcStatuses",
                        "internal/adapter/grpc/GrpcStatuses$1",
                        "internal/adapter/grpc/ServiceMethods",
                        "internal/adapter/grpc/ServletClientPropagator",
                        "internal/adapter/grpc/ServletClientPropagator$1");
    }
}
