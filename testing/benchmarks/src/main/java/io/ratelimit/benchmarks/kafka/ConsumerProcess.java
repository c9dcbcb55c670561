package io.ratelimit.benchmarks.kafka;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.bucket4j.BlockingBucket;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.redis.lettuce.Bucket4jLettuce;
import io.github.resilience4j.ratelimiter.annotation.RateLimiter;
import io.github.resilience4j.springboot3.ratelimiter.autoconfigure.RateLimiterAutoConfiguration;
import io.lettuce.core.RedisClient;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ConsumerAwareRebalanceListener;

/** A consumer process. It prints one line per record and per partition assignment, which {@link ConsumerLog} parses. */
@EnableKafka
@ImportAutoConfiguration(AopAutoConfiguration.class)
class ConsumerProcess {

    /** Starts the consumer. The arguments are the scenario name, Kafka's bootstrap servers and the Redis URL. */
    static void main(String[] arguments) {
        Scenario scenario = Scenario.valueOf(arguments[0]);
        Class<?> listenerClass = switch (scenario.limiterName) {
            case "resilience4j" -> Resilience4jListener.class;
            case "bucket4j" -> Bucket4jListener.class;
            default -> StarterListener.class;
        };
        new SpringApplicationBuilder(ConsumerProcess.class, listenerClass)
                .web(WebApplicationType.NONE)
                .properties("""
                        scenario=%s
                        kafka=%s
                        ratelimit.redis.url=%s
                        spring.application.name=backlog
                        ratelimit.store=redis
                        ratelimit.on-store-failure=%s
                        ratelimit.limits.records.algorithm=sliding-window
                        ratelimit.limits.records.limit=%d
                        ratelimit.limits.records.window=%ds
                        resilience4j.ratelimiter.instances.records.limit-for-period=%d
                        resilience4j.ratelimiter.instances.records.limit-refresh-period=%6$ds
                        """.formatted(
                                scenario,
                                arguments[1],
                                arguments[2],
                                scenario.failurePolicy,
                                scenario.limit,
                                scenario.windowSeconds,
                                scenario.limit / Scenario.CONSUMER_COUNT)
                        .lines()
                        .toArray(String[]::new))
                .run();
    }

    /**
     * Creates the container factory. The session timeout determines when a killed consumer's partitions are reassigned.
     * The settings that are not listed here have their default values.
     */
    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(
            @Value("${kafka}") String bootstrapServers) {
        ConcurrentKafkaListenerContainerFactory<String, String> factory =
                new ConcurrentKafkaListenerContainerFactory<>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
                Map.of(
                        "bootstrap.servers",
                        bootstrapServers,
                        "auto.offset.reset",
                        "earliest",
                        "max.poll.interval.ms",
                        10_000,
                        "session.timeout.ms",
                        10_000),
                new StringDeserializer(),
                new StringDeserializer()));
        factory.getContainerProperties().setConsumerRebalanceListener(new ConsumerAwareRebalanceListener() {
            @Override
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                System.out.println(ConsumerLog.ASSIGNED_PREFIX + partitions.size());
            }
        });
        return factory;
    }

    private static void logProcessedRecord(String index) {
        System.out.println(
                ConsumerLog.PROCESSED_PREFIX + index + " " + ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()));
    }

    @ImportAutoConfiguration(RateLimitAutoConfiguration.class)
    static class StarterListener {
        @KafkaListener(id = "${scenario}", topics = "${scenario}")
        @RateLimited(name = "records")
        public void consume(String index) {
            logProcessedRecord(index);
        }
    }

    /**
     * A listener that Resilience4j limits. Resilience4j counts per process, so each process gets a third of the limit.
     * By default, Resilience4j waits up to 5 s for a permit.
     */
    @ImportAutoConfiguration(RateLimiterAutoConfiguration.class)
    static class Resilience4jListener {
        @KafkaListener(id = "${scenario}", topics = "${scenario}")
        @RateLimiter(name = "records")
        public void consume(String index) {
            logProcessedRecord(index);
        }
    }

    static class Bucket4jListener {
        private final BlockingBucket bucket;

        Bucket4jListener(@Value("${scenario}") Scenario scenario, @Value("${ratelimit.redis.url}") String url) {
            BucketConfiguration configuration = BucketConfiguration.builder()
                    .addLimit(limit -> limit.capacity(scenario.limit)
                            .refillGreedy(scenario.limit, Duration.ofSeconds(scenario.windowSeconds)))
                    .build();
            bucket = Bucket4jLettuce.casBasedBuilder(RedisClient.create(url))
                    .build()
                    .builder()
                    .build("records".getBytes(UTF_8), () -> configuration)
                    .asBlocking();
        }

        @KafkaListener(id = "${scenario}", topics = "${scenario}")
        public void consume(String index) throws InterruptedException {
            bucket.consume(1);
            logProcessedRecord(index);
        }
    }
}
