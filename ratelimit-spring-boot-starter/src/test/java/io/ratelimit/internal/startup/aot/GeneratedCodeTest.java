package io.ratelimit.internal.startup.aot;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.aot.generate.DefaultGenerationContext;
import org.springframework.aot.generate.FileSystemGeneratedFiles;
import org.springframework.aot.generate.NameGenerator;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.boot.web.context.reactive.AnnotationConfigReactiveWebApplicationContext;
import org.springframework.context.aot.ApplicationContextAotGenerator;
import org.springframework.javapoet.ClassName;

/**
 * Tests AOT code generation for the package-private configuration classes that the sample application, which starts in
 * AOT mode on Spring MVC, does not use.
 */
class GeneratedCodeTest {

    @Test
    void generatedCodeForWebFluxAndRejectionHistoryCompiles(@TempDir Path directory) throws IOException {
        DefaultGenerationContext generationContext = new DefaultGenerationContext(
                new NameGenerator(ClassName.get("example", "App")), new FileSystemGeneratedFiles(directory));
        try (var context = new AnnotationConfigReactiveWebApplicationContext()) {
            TestPropertyValues.of("ratelimit.repository=jdbc", "ratelimit.jdbc.refusal-history=true")
                    .applyTo(context);
            context.register(RateLimitAutoConfiguration.class);
            new ApplicationContextAotGenerator().processAheadOfTime(context, generationContext);
        }
        generationContext.writeGeneratedContent();

        List<String> compilerArguments =
                new ArrayList<>(List.of("-proc:none", "-cp", System.getProperty("java.class.path")));
        try (Stream<Path> files = Files.walk(directory)) {
            files.map(Path::toString)
                    .filter(fileName -> fileName.endsWith(".java"))
                    .forEach(compilerArguments::add);
        }
        assertThat(compilerArguments).anyMatch(argument -> argument.contains("ReactiveConfiguration"));
        assertThat(ToolProvider.getSystemJavaCompiler().run(null, null, null, compilerArguments.toArray(String[]::new)))
                .isZero();
    }
}
