package io.ratelimit.integrations;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.boot.logging.LogLevel;
import org.springframework.boot.logging.LoggingSystem;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.kafka.test.EmbeddedKafkaKraftBroker;

/** One embedded Kafka broker for all the tests in a JVM. Each listener has a topic and a group of the same name. */
final class KafkaBroker {
    private static final EmbeddedKafkaBroker BROKER = startBroker();
    private static final Map<String, Object> CONNECTION_PROPERTIES =
            Map.of("bootstrap.servers", BROKER.getBrokersAsString());
    private static final Admin ADMIN = Admin.create(CONNECTION_PROPERTIES);
    private static final KafkaProducer<String, String> PRODUCER =
            new KafkaProducer<>(CONNECTION_PROPERTIES, new StringSerializer(), new StringSerializer());

    private KafkaBroker() {}

    private static EmbeddedKafkaBroker startBroker() {
        LoggingSystem.get(KafkaBroker.class.getClassLoader()).setLogLevel(null, LogLevel.WARN);
        EmbeddedKafkaBroker broker = new EmbeddedKafkaKraftBroker(1, 1)
                .brokerProperties(Map.of(
                        "group.initial.rebalance.delay.ms",
                        "0",
                        "offsets.topic.num.partitions",
                        "1",
                        "transaction.state.log.num.partitions",
                        "1",
                        "transaction.state.log.replication.factor",
                        "1",
                        "transaction.state.log.min.isr",
                        "1"));
        broker.afterPropertiesSet();
        Runtime.getRuntime().addShutdownHook(new Thread(broker::destroy));
        return broker;
    }

    static IntegrationApp startApp(List<Class<?>> classes, String... properties) {
        return IntegrationApp.start(
                "kafka",
                Stream.concat(Stream.of(MessageRecorder.class, KafkaFactories.class), classes.stream())
                        .toList(),
                """
                spring.kafka.bootstrap-servers=%s
                spring.kafka.consumer.auto-offset-reset=earliest
                spring.kafka.consumer.isolation-level=read-committed
                spring.kafka.consumer.heartbeat-interval=200ms
                spring.kafka.consumer.fetch-max-wait=50ms
                spring.kafka.consumer.max-poll-interval=4s
                """.formatted(BROKER.getBrokersAsString()),
                String.join("\n", properties));
    }

    /**
     * Creates {@code topic} and sends {@code messageCount} messages. Each message is its own index, and goes to
     * partition {@code index % partitionCount}.
     */
    static void fillTopic(String topic, int partitionCount, int messageCount) {
        ADMIN.createTopics(List.of(new NewTopic(topic, partitionCount, (short) 1)))
                .all()
                .toCompletionStage()
                .toCompletableFuture()
                .join();
        IntStream.range(0, messageCount)
                .forEach(index -> PRODUCER.send(
                        new ProducerRecord<>(topic, index % partitionCount, null, Integer.toString(index))));
        PRODUCER.flush();
    }

    static long sumCommittedOffsets(String group) {
        return ADMIN
                .listConsumerGroupOffsets(group)
                .partitionsToOffsetAndMetadata()
                .toCompletionStage()
                .toCompletableFuture()
                .join()
                .values()
                .stream()
                .mapToLong(OffsetAndMetadata::offset)
                .sum();
    }

    /** Asserts that each message was processed exactly once, and that the messages of each partition were in order. */
    static void assertProcessedOnceInOrder(List<Integer> indexes, int partitionCount, int messageCount) {
        assertThat(indexes).containsExactlyInAnyOrderElementsOf(MessageRecorder.listIndexes(0, messageCount));
        assertThat(indexes.stream()
                        .collect(Collectors.groupingBy(index -> index % partitionCount))
                        .values())
                .allSatisfy(partition -> assertThat(partition).isSorted());
    }
}
