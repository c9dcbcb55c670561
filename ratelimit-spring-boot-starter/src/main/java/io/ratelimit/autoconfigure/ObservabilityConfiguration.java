package io.ratelimit.autoconfigure;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.tracing.Tracer;
import io.ratelimit.RateLimitListener;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.boot.Boot3Health;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.startup.ApplicationDatabase;
import io.ratelimit.internal.startup.LimitInitializer;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.telemetry.events.EventPublisher;
import io.ratelimit.internal.telemetry.events.RejectionHistory;
import io.ratelimit.internal.telemetry.events.RejectionLogger;
import io.ratelimit.internal.telemetry.health.HealthDetails;
import io.ratelimit.internal.telemetry.health.RateLimitHealthIndicator;
import io.ratelimit.internal.telemetry.metrics.RateLimitMetrics;
import io.ratelimit.internal.telemetry.metrics.TracingObserver;
import io.ratelimit.spi.Ticker;
import javax.sql.DataSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.health.autoconfigure.contributor.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;

/**
 * Registers events, logging, metrics, tracing and the health indicator. The startup steps look up their optional
 * dependencies after all singletons are instantiated.
 */
@Configuration(proxyBeanMethods = false)
final class ObservabilityConfiguration {
    @Bean("io.ratelimit.events")
    EventPublisher events(Ticker ticker) {
        return new EventPublisher(ticker);
    }

    @Bean("io.ratelimit.listeners")
    LimitInitializer.StartupStep listeners(
            EventPublisher eventPublisher,
            RateLimitEngine engine,
            LimitRegistry limits,
            ObjectProvider<RateLimitListener> listeners,
            ConfigurableListableBeanFactory beanFactory) {
        return () -> {
            limits.setThresholdListener(eventPublisher::publishThreshold);
            // Spring then closes the publisher, which flushes its last events, before it destroys the listeners and
            // their dependencies.
            for (String listenerBeanName : beanFactory.getBeanNamesForType(RateLimitListener.class)) {
                beanFactory.registerDependentBean(listenerBeanName, "io.ratelimit.events");
            }
            engine.addObserver(new RejectionLogger());
            eventPublisher.start(
                    listeners.orderedStream().toList(),
                    engine,
                    limits.getIdGenerator().hasSecret());
        };
    }

    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanCondition.RejectionHistoryEnabled.class)
    static final class WithHistory {
        @Bean("io.ratelimit.rejectionHistory")
        RateLimitListener rejectionHistory(RateLimitProperties properties, ApplicationContext context, Ticker ticker) {
            DataSource dataSource = ApplicationDatabase.getHistoryDataSource(properties, context);
            return new RejectionHistory(dataSource, properties.jdbc().parseRetention(), ticker);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(MeterRegistry.class)
    static final class WithMetrics {
        @Bean("io.ratelimit.metrics")
        LimitInitializer.StartupStep metrics(
                ObjectProvider<MeterRegistry> registries,
                LimitRegistry limits,
                RateLimitEngine engine,
                BucketStore bucketStore,
                PolicyService policyService,
                EventPublisher eventPublisher) {
            return () -> registries.ifUnique(registry -> new RateLimitMetrics(registry, engine.getTicker())
                    .registerMeters(limits, engine, bucketStore, policyService, eventPublisher));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(Tracer.class)
    static final class WithTraces {
        @Bean("io.ratelimit.traces")
        LimitInitializer.StartupStep traces(ObjectProvider<Tracer> tracers, RateLimitEngine engine) {
            return () -> tracers.ifUnique(tracer -> {
                if (!tracer.equals(Tracer.NOOP)) {
                    engine.addObserver(new TracingObserver(tracer));
                }
            });
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(HealthIndicator.class)
    @ConditionalOnEnabledHealthIndicator("rate-limiter")
    static final class WithHealth {
        // The bean name determines the health contributor's name, so this bean backs off if another bean would produce
        // the same name.
        @Bean
        @ConditionalOnMissingBean(name = {"rateLimiterHealthContributor", "rateLimiterHealthIndicator"})
        RateLimitHealthIndicator rateLimiterHealthContributor(BucketStore bucketStore, PolicyService policyService) {
            return new RateLimitHealthIndicator(bucketStore, policyService);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = Boot3Health.INDICATOR_CLASS_NAME)
    @ConditionalOnMissingBean(name = {"rateLimiterHealthContributor", "rateLimiterHealthIndicator"})
    @Import(Boot3Health.class)
    static final class WithBoot3Health {
        @Bean(Boot3Health.DETAILS_BEAN_NAME)
        HealthDetails healthDetails(BucketStore bucketStore, PolicyService policyService) {
            return new HealthDetails(bucketStore, policyService);
        }
    }
}
