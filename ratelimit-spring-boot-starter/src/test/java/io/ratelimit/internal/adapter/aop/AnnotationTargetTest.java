package io.ratelimit.internal.adapter.aop;

import static io.ratelimit.Contexts.countAllowedCalls;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.util.List;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInterceptor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.InitializingBean;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.concurrent.ConcurrentMapCacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.annotation.AliasFor;
import org.springframework.security.access.AccessDeniedException;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests where {@code @RateLimited} can be declared, and which methods share a bucket. */
class AnnotationTargetTest {

    interface Job {
        void run();
    }

    interface LimitedJob extends Job {
        @Override
        @RateLimited(limit = 1, window = "1h")
        void run();
    }

    static class OnInterface implements LimitedJob {
        @Override
        public void run() {}
    }

    abstract static class Base implements Job {
        @Override
        @RateLimited(limit = 1, window = "1h")
        public void run() {}
    }

    static class OnSuperclass extends Base {
        @Override
        public void run() {}
    }

    @RateLimited(limit = 1, window = "1h")
    static class OnClass implements Job {
        @Override
        public void run() {}
    }

    @Retention(RetentionPolicy.RUNTIME)
    @RateLimited(window = "1h")
    @interface Hourly {
        @AliasFor(annotation = RateLimited.class, attribute = "limit")
        long value();
    }

    static class Composed implements Job {
        @Override
        @Hourly(1)
        public void run() {}
    }

    static class OnBoth implements LimitedJob {
        @Override
        @RateLimited(limit = 1, window = "1d")
        public void run() {}
    }

    static Stream<Arguments> provideAnnotatedBeans() {
        return Stream.of(OnInterface.class, OnSuperclass.class, OnClass.class, Composed.class, OnBoth.class)
                .flatMap(beanClass -> Stream.of("proxy-target-class=true", "proxy-target-class=false", "auto=false")
                        .map(proxyProperty -> Arguments.of(beanClass, "spring.aop." + proxyProperty)));
    }

    @ParameterizedTest
    @MethodSource("provideAnnotatedBeans")
    void chargesEachCallOnce(Class<?> beanClass, String proxyProperty) {
        Contexts.createRunner(beanClass).withPropertyValues(proxyProperty).run(context -> {
            assertThat(countAllowedCalls(2, context.getBean(Job.class)::run)).isEqualTo(1);
            assertThat(context.getBean(LimitRegistry.class).getLimits())
                    .singleElement()
                    .satisfies(limit -> {
                        assertThat(limit.getStatistics().allowedCount.sum()).isEqualTo(1);
                        assertThat(limit.getStatistics().rejectedCount.sum()).isEqualTo(1);
                    });
        });
    }

    @Test
    void nestedProxyDoesNotChargeTwice() {
        Contexts.createRunner(OnInterface.class).run(context -> {
            ProxyFactory outerProxyFactory = new ProxyFactory(context.getBean(Job.class));
            outerProxyFactory.addAdvisor(context.getBean(RateLimitAdvisor.class));

            assertThat(countAllowedCalls(2, ((Job) outerProxyFactory.getProxy())::run))
                    .isEqualTo(1);
        });
    }

    @Test
    void lambdaAndGeneratedProxyUseInterfaceLimitName() {
        LimitedJob generatedProxy = ProxyFactory.getProxy(LimitedJob.class, (MethodInterceptor) invocation -> null);
        for (LimitedJob job : List.of(() -> {}, generatedProxy)) {
            Contexts.createRunner().withBean(LimitedJob.class, () -> job).run(context -> {
                assertThat(countAllowedCalls(2, context.getBean(Job.class)::run))
                        .isEqualTo(1);
                assertThat(getLimitNames(context)).containsExactly("annotation-target-test-limited-job-run");
            });
        }
    }

    @RateLimited(limit = 3, window = "1h")
    static class ClassLevelService implements AutoCloseable {
        public void callWithClassLimit() {}

        @RateLimited(limit = 1, window = "1h")
        public void callWithMethodLimit() {}

        void callPackagePrivate() {}

        @Override
        public void close() {}
    }

    @Test
    void classLimitIsSharedAndMethodLimitAppliesInAddition() {
        Contexts.createRunner(ClassLevelService.class).run(context -> {
            ClassLevelService service = context.getBean(ClassLevelService.class);

            assertThat(countAllowedCalls(5, service::callWithMethodLimit)).isEqualTo(1);
            assertThat(countAllowedCalls(5, service::callWithClassLimit)).isEqualTo(2);
            assertThat(countAllowedCalls(5, service::callPackagePrivate)
                            + countAllowedCalls(5, service::close)
                            + countAllowedCalls(5, service::toString))
                    .isEqualTo(15);
        });
    }

    @RestController
    @RateLimited(limit = 1, window = "1h")
    static class PageController {
        @GetMapping("/page")
        void getPage() {}

        public void callUnmappedMethod() {}
    }

    @Test
    void controllerClassLimitAppliesOnlyToMappedMethods() {
        Contexts.createRunner(PageController.class).run(context -> {
            assertThat(countAllowedCalls(3, context.getBean(PageController.class)::callUnmappedMethod))
                    .isEqualTo(3);
            assertThat(countAllowedCalls(3, context.getBean(PageController.class)::getPage))
                    .isEqualTo(1);
        });
    }

    static class Overloads {
        @RateLimited(limit = 1, window = "1h")
        public void find(String id) {}

        @RateLimited(limit = 1, window = "1h")
        public void find(long id) {}

        @RateLimited(name = "pairLimit", limit = 1, window = "60m")
        public void callCamelCaseLimit() {}

        @RateLimited(name = "pair-limit", window = "1h")
        public void callKebabCaseLimit() {}

        @RateLimited(limit = 2, window = "1h")
        @RateLimited(limit = 1, window = "1h")
        public void stacked() {}
    }

    @Test
    void methodsShareLimitOnlyWhenLimitNamesMatch() {
        Contexts.createRunner(Overloads.class).run(context -> {
            Overloads bean = context.getBean(Overloads.class);

            assertThat(countAllowedCalls(2, () -> bean.find("a")) + countAllowedCalls(2, () -> bean.find(1)))
                    .isEqualTo(2);
            assertThat(countAllowedCalls(2, bean::callCamelCaseLimit) + countAllowedCalls(2, bean::callKebabCaseLimit))
                    .isEqualTo(1);
            assertThat(countAllowedCalls(3, bean::stacked)).isEqualTo(1);
            assertThat(getLimitNames(context))
                    .containsExactlyInAnyOrder(
                            "pair-limit",
                            "annotation-target-test-overloads-find-long",
                            "annotation-target-test-overloads-find-string",
                            "annotation-target-test-overloads-stacked",
                            "annotation-target-test-overloads-stacked-2");
        });
    }

    static class Order {
        @RateLimited(limit = 1, window = "1h")
        public void lineItem() {}
    }

    static class OrderLine {
        @RateLimited(limit = 1, window = "1h")
        public void item() {}
    }

    @Test
    void collidingDefaultNamesGetSeparateLimits() {
        Contexts.createRunner(Order.class, OrderLine.class).run(context -> {
            assertThat(countAllowedCalls(2, context.getBean(Order.class)::lineItem))
                    .isEqualTo(1);
            assertThat(countAllowedCalls(2, context.getBean(OrderLine.class)::item))
                    .isEqualTo(1);
        });
    }

    interface Handler<T> {
        @RateLimited(key = "#message", limit = 1, window = "1h")
        void handleMessage(T message);
    }

    static class TextHandler implements Handler<String> {
        @Override
        public void handleMessage(String text) {}
    }

    @Test
    void genericMethodAndOverrideShareLimitDespiteParameterNames() {
        Contexts.createRunner(TextHandler.class).run(context -> {
            TextHandler concreteHandler = context.getBean(TextHandler.class);
            Handler<String> genericHandler = concreteHandler;

            assertThat(countAllowedCalls(2, () -> genericHandler.handleMessage("a"))
                            + countAllowedCalls(2, () -> concreteHandler.handleMessage("a")))
                    .isEqualTo(1);
            assertThat(countAllowedCalls(2, () -> concreteHandler.handleMessage("b")))
                    .isEqualTo(1);
        });
    }

    record EagerInitializer(Job job, RateLimiter limiter) implements InitializingBean {
        @Override
        public void afterPropertiesSet() {
            assertThat(limiter.peek("annotation-target-test-on-interface-run", "all")
                            .remaining())
                    .isEqualTo(1);
            job.run();
        }
    }

    @Test
    void limitsApplyDuringContextStartup() {
        Contexts.createRunner(EagerInitializer.class, OnInterface.class)
                .run(context -> assertThat(countAllowedCalls(1, context.getBean(Job.class)::run))
                        .isZero());
    }

    @Test
    void lazyBeanOfUnknownClassIsLimitedAfterCreation() {
        Contexts.createRunner()
                .withBean("job", Job.class, OnClass::new, definition -> definition.setLazyInit(true))
                .run(context -> assertThat(countAllowedCalls(2, context.getBean(Job.class)::run))
                        .isEqualTo(1));
    }

    @EnableCaching
    @EnableMethodSecurity
    static class CachingAndSecurityConfiguration {
        @Bean
        CacheManager caches() {
            return new ConcurrentMapCacheManager();
        }
    }

    static class ReportService {
        @PreAuthorize("#allowed")
        @Cacheable("reports")
        @RateLimited(limit = 2, window = "1h")
        public String getReport(boolean allowed) {
            return "report";
        }
    }

    @Test
    void limitAdviceRunsAfterAuthorizationAndBeforeCaching() {
        Contexts.createRunner(ReportService.class)
                .withUserConfiguration(CachingAndSecurityConfiguration.class)
                .run(context -> {
                    ReportService reportService = context.getBean(ReportService.class);

                    assertThatThrownBy(() -> reportService.getReport(false)).isInstanceOf(AccessDeniedException.class);
                    assertThat(countAllowedCalls(3, () -> reportService.getReport(true)))
                            .isEqualTo(2);
                });
    }

    private static List<String> getLimitNames(ApplicationContext context) {
        return context.getBean(LimitRegistry.class).getLimits().stream()
                .map(Limit::getName)
                .toList();
    }
}
