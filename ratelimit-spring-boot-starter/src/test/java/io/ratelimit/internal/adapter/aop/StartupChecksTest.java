package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.RateLimited;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.support.AbstractBeanDefinition;
import org.springframework.core.PriorityOrdered;

class StartupChecksTest {

    static class Misspelled {
        @RateLimited(key = "#usrId", limit = 1, window = "1m")
        public void get(String userId) {}
    }

    static class Private {
        @RateLimited(limit = 1, window = "1m")
        private void get() {}
    }

    static class Final {
        @RateLimited(limit = 1, window = "1m")
        public final void get() {}
    }

    static class Static {
        @RateLimited(limit = 1, window = "1m")
        public static void get() {}
    }

    static final class FinalClass {
        @RateLimited(limit = 1, window = "1m")
        public void get() {}
    }

    @RateLimited(limit = 1, window = "1m")
    static class NothingPublic {
        void get() {}
    }

    static class NoLimit {
        @RateLimited(window = "1m")
        public void get() {}
    }

    static class Negative {
        @RateLimited(limit = -1, window = "1m")
        public void get() {}
    }

    static class Placeholder {
        @RateLimited(limit = 1, window = "${window.of.get}")
        public void get() {}
    }

    static class Disagreeing {
        @RateLimited(name = "same", limit = 1, window = "1m")
        public void get() {}

        @RateLimited(name = "same", limit = 2, window = "1m")
        public void put() {}
    }

    static class BadName {
        @RateLimited(name = "a:{b}", limit = 1, window = "1m")
        public void get() {}
    }

    static Stream<Arguments> provideInvalidDeclarations() {
        return Stream.of(
                createArguments(Misspelled.class, "Misspelled.get(String)", "#usrId", "#userId"),
                createArguments(Private.class, "Private.get()", "it is private", "Make it public"),
                createArguments(Final.class, "Final.get()", "it is final"),
                createArguments(Static.class, "Static.get()", "it is static"),
                createArguments(FinalClass.class, "FinalClass.get()", "Remove final"),
                createArguments(NothingPublic.class, "NothingPublic", "limits nothing"),
                createArguments(NoLimit.class, "NoLimit.get()", "has no limit"),
                createArguments(Negative.class, "Negative.get()", "'-1'", "negative"),
                createArguments(Placeholder.class, "Placeholder.get()", "${window.of.get}", "Define that property"),
                createArguments(Disagreeing.class, "Disagreeing.get()", "Disagreeing.put()", "Make them agree"),
                createArguments(BadName.class, "BadName.get()", "a:{b}", "letters"));
    }

    private static Arguments createArguments(Class<?> beanClass, String... expectedMessageParts) {
        return Arguments.of(beanClass, expectedMessageParts);
    }

    @ParameterizedTest
    @MethodSource("provideInvalidDeclarations")
    void invalidAnnotationErrorNamesOriginValueAndFix(Class<?> beanClass, String[] expectedMessageParts) {
        Contexts.assertStartupFails(Contexts.createRunner(beanClass), expectedMessageParts);
    }

    @Test
    void validatesLazyBeanAtStartup() {
        Contexts.assertStartupFails(
                Contexts.createRunner()
                        .withBean(
                                "lazy", Misspelled.class, Misspelled::new, definition -> definition.setLazyInit(true)),
                "#usrId");
    }

    static class NonInterfaceMethodBean implements Runnable {
        @Override
        public void run() {}

        @RateLimited(limit = 1, window = "1m")
        public void get() {}
    }

    @Test
    void nonInterfaceMethodBehindJdkProxyFailsStartup() {
        Contexts.assertStartupFails(
                Contexts.createRunner(NonInterfaceMethodBean.class)
                        .withPropertyValues("spring.aop.proxy-target-class=false"),
                "NonInterfaceMethodBean.get()",
                "proxy-target-class=true");
    }

    record EarlyPostProcessor(NonInterfaceMethodBean bean) implements BeanPostProcessor, PriorityOrdered {
        @Override
        public int getOrder() {
            return 0;
        }
    }

    @Test
    void beanCreatedBeforeProxyingFailsStartup() {
        Contexts.assertStartupFails(
                Contexts.createRunner()
                        .withBean("plain", NonInterfaceMethodBean.class)
                        .withBean(
                                "early",
                                EarlyPostProcessor.class,
                                (Supplier<EarlyPostProcessor>) null,
                                definition -> ((AbstractBeanDefinition) definition)
                                        .setAutowireMode(AbstractBeanDefinition.AUTOWIRE_CONSTRUCTOR)),
                "'plain' has no proxy");
    }

    @Test
    void reportsMissingParametersCompilerFlag(@TempDir Path directory) throws Exception {
        Path sourceFile = Files.writeString(directory.resolve("Users.java"), """
                public class Users {
                    @io.ratelimit.annotation.RateLimited(key = "#userId", limit = 1, window = "1m")
                    public void get(String userId) {}
                }""");
        assertThat(javax.tools.ToolProvider.getSystemJavaCompiler()
                        .run(null, null, null, "-proc:none", sourceFile.toString()))
                .isZero();

        try (var classLoader = new URLClassLoader(
                new URL[] {directory.toUri().toURL()}, getClass().getClassLoader())) {
            Contexts.assertStartupFails(
                    Contexts.createRunner(classLoader.loadClass("Users")).withClassLoader(classLoader),
                    "Users.get(String)",
                    "-parameters",
                    "#p0");
        }
    }
}
