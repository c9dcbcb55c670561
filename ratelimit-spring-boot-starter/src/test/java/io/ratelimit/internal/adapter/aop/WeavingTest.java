package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.Servers;
import java.io.File;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import reactor.core.publisher.Mono;

class WeavingTest {
    @Retention(RetentionPolicy.RUNTIME)
    @RateLimited(limit = 2, window = "1h")
    @interface TwoPerHour {}

    interface Api {
        @RateLimited(limit = 2, window = "1h")
        void callInheritedMethod();
    }

    static class Base {
        @RateLimited(limit = 2, window = "1h")
        public void callOverriddenMethod() {}
    }

    static class Service extends Base implements Api {
        @RateLimited(limit = 2, window = "1h")
        public void callExternally() {}

        @RateLimited(limit = 2, window = "1h")
        @RateLimited(limit = 9, window = "1d")
        public void callInternally() {}

        @TwoPerHour
        private void callPrivateMethod() {}

        @TwoPerHour
        static void callStaticMethod() {}

        @TwoPerHour
        final void callFinalMethod() {}

        @RateLimited(limit = 2, window = "1h")
        private Mono<String> createMono() {
            return Mono.just("ok");
        }

        @Override
        public void callInheritedMethod() {}

        @Override
        public void callOverriddenMethod() {
            super.callOverriddenMethod();
        }

        public Map<String, Runnable> getSelfInvocations() {
            Mono<String> mono = createMono();
            return Map.of(
                    "inside",
                    this::callInternally,
                    "hidden",
                    this::callPrivateMethod,
                    "static",
                    Service::callStaticMethod,
                    "final",
                    this::callFinalMethod,
                    "mono",
                    () -> assertThat(mono.block()).isEqualTo("ok"));
        }
    }

    @RateLimited(limit = 2, window = "1h")
    static final class ClassLevelService {
        public void any() {}
    }

    /** Runs in the forked JVM, and prints the number of allowed calls for each type of invocation. */
    public static void main(String[] args) {
        Contexts.createRunner(Service.class, ClassLevelService.class)
                .withPropertyValues("ratelimit.aop.mode=aspectj")
                .run(context -> {
                    Service service = context.getBean(Service.class);
                    Map<String, Runnable> calls = new TreeMap<>(service.getSelfInvocations());
                    calls.putAll(Map.of(
                            "outside",
                            service::callExternally,
                            "inherited",
                            service::callInheritedMethod,
                            "overridden",
                            service::callOverriddenMethod,
                            "whole",
                            context.getBean(ClassLevelService.class)::any));
                    calls.forEach((name, call) ->
                            System.out.println("passed " + name + " " + Contexts.countAllowedCalls(5, call)));
                });
    }

    @Test
    void weavingLimitsSelfInvocationsAndChargesExternalCallsOnce(@TempDir Path directory) throws Exception {
        Files.writeString(
                Files.createDirectory(directory.resolve("META-INF")).resolve("aop.xml"),
                "<aspectj><weaver><include within=\"io.ratelimit.internal.adapter.aop.WeavingTest..*\"/></weaver></aspectj>");
        Path agentJar = Path.of(org.aspectj.weaver.loadtime.Agent.class
                .getProtectionDomain()
                .getCodeSource()
                .getLocation()
                .toURI());

        Servers.runCommand(
                List.of(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-javaagent:" + agentJar,
                        "-XX:TieredStopAtLevel=1",
                        "-cp",
                        directory + File.pathSeparator + System.getProperty("java.class.path"),
                        WeavingTest.class.getName()),
                directory);

        assertThat(Files.readAllLines(directory.resolve("output.log")))
                .filteredOn(line -> line.startsWith("passed "))
                .hasSize(9)
                .allMatch(line -> line.endsWith(" 2"));
    }

    @Test
    void aspectjModeWithoutAgentFailsStartup() {
        Contexts.assertStartupFails(
                Contexts.createRunner(ClassLevelService.class).withPropertyValues("ratelimit.aop.mode=AspectJ"),
                "ClassLevelService.any()",
                "-javaagent");
    }
}
