package io.ratelimit.internal.startup.aot;

import static org.assertj.core.api.Assertions.assertThat;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.reflection;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.resource;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.expression.ExpressionRoot;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.RuntimeHintsRegistrar;
import org.springframework.beans.factory.aot.AotServices;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.test.util.ReflectionTestUtils;

class HintsTest {

    private final RuntimeHints hints = new RuntimeHints();

    @BeforeEach
    void registerStarterHints() {
        AotServices.factories().load(RuntimeHintsRegistrar.class).stream()
                .filter(StarterHints.class::isInstance)
                .forEach(registrar -> registrar.registerHints(hints, getClass().getClassLoader()));
    }

    @Test
    void everyResourceIsRegistered() throws IOException {
        Path root = Path.of("src/main/resources");
        try (Stream<Path> files = Files.walk(root.resolve("io"))) {
            assertThat(files.filter(Files::isRegularFile)
                            .map(file -> root.relativize(file).toString().replace('\\', '/')))
                    .isNotEmpty()
                    .allMatch(
                            resourceName -> resource().forResource(resourceName).test(hints));
        }
    }

    @Test
    void expressionRootAndPrivateFieldsAreRegistered() throws ClassNotFoundException {
        String webFluxPackagePrefix = "org.springframework.web.reactive.result.method.annotation.";
        assertThat(hints)
                .matches(reflection().onMethodInvocation(ExpressionRoot.class, "header"))
                .matches(reflection().onFieldAccess(LettuceConnectionFactory.class, "configuration"))
                .matches(reflection().onFieldAccess(webFluxPackagePrefix + "RequestMappingHandlerAdapter", "scheduler"))
                .matches(reflection()
                        .onFieldAccess(webFluxPackagePrefix + "ControllerMethodResolver", "exceptionHandlerCache"));
    }

    @Test
    void generatedCaffeineClassesAreRegistered() {
        for (Cache<Object, Object> cache : List.of(
                Caffeine.newBuilder().maximumSize(1).build(),
                Caffeine.newBuilder().weakKeys().build())) {
            for (Object generatedInstance :
                    List.of(cache.asMap(), ReflectionTestUtils.getField(cache.asMap(), "nodeFactory"))) {
                assertThat(hints)
                        .as(generatedInstance.getClass().getName())
                        .matches(reflection()
                                .onType(generatedInstance.getClass())
                                .withMemberCategory(MemberCategory.INVOKE_DECLARED_CONSTRUCTORS));
            }
        }
    }

    record Tenant(String id) {}

    record Order(Tenant tenant) {}

    static class OrderService {
        @RateLimited(
                key = "#order.tenant",
                cost = "@prices.of(#order)",
                limit = 1,
                window = "1s",
                fallbackMethod = "deferOrder")
        public void submitOrder(Order order) {}

        private void deferOrder(Order order) {}
    }

    static class Prices {
        public int of(Order order) {
            return 1;
        }
    }

    static class Plans {
        public String of(String user) {
            return "free";
        }
    }

    static class Unrelated {}

    @Test
    void applicationFallbacksKeyTypesAndBeansAreRegistered() {
        try (GenericApplicationContext context = new GenericApplicationContext()) {
            TestPropertyValues.of(
                            "ratelimit.limits.api.tier=@plans.of(user)",
                            "ratelimit.limits.api.paths[0]=/**",
                            "ratelimit.limits.api.tiers.pro=5")
                    .applyTo(context);
            context.registerBean(OrderService.class);
            context.registerBean(Unrelated.class);
            context.registerBean("prices", Prices.class);
            context.registerBean("plans", Plans.class);
            context.refreshForAotProcessing(new RuntimeHints());
            ApplicationHints.registerHints(hints.reflection(), context.getBeanFactory());
        }

        assertThat(hints)
                .matches(reflection().onMethodInvocation(OrderService.class, "deferOrder"))
                .matches(reflection().onMethodInvocation(Tenant.class, "id"))
                .matches(reflection().onMethodInvocation(Prices.class, "of"))
                .matches(reflection().onMethodInvocation(Plans.class, "of"))
                .matches(reflection().onType(Unrelated.class).negate());
    }
}
