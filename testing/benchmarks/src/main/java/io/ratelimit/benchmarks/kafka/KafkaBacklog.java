package io.ratelimit.benchmarks.kafka;

import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.JavaProcess;
import io.ratelimit.fixtures.RedisProcess;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.kafka.test.EmbeddedKafkaKraftBroker;

/** Runs each {@link Scenario} that the arguments name, or all scenarios by default, and prints a table of results. */
public final class KafkaBacklog {
    private static final Duration MAX_RUN_TIME = Duration.ofMinutes(4);
    private static final Duration FAULT_DELAY = Duration.ofSeconds(20);
    private static final Duration OUTAGE_DURATION = Duration.ofSeconds(15);

    private KafkaBacklog() {}

    public static void main(String[] scenarioNames) throws IOException, InterruptedException {
        EmbeddedKafkaBroker broker =
                new EmbeddedKafkaKraftBroker(1, 1).brokerProperty("offsets.topic.num.partitions", "1");
        broker.afterPropertiesSet();
        try {
            System.out.println(
                    "| Scenario | Limit | Seconds | Processed | Duplicates | Out of sequence | Assignments | Errors | Peak in a window | Peak in 0.95 windows | Limit used |");
            for (Scenario scenario : scenarioNames.length == 0
                    ? List.of(Scenario.values())
                    : Stream.of(scenarioNames).map(Scenario::valueOf).toList()) {
                broker.addTopics(new NewTopic(scenario.name(), Scenario.PARTITION_COUNT, (short) 1));
                runScenario(scenario, broker.getBrokersAsString());
            }
        } finally {
            broker.destroy();
        }
    }

    private static void runScenario(Scenario scenario, String bootstrapServers)
            throws IOException, InterruptedException {
        List<Path> logFiles = new ArrayList<>();
        List<Process> consumers = new ArrayList<>();
        try (RedisProcess redis = RedisProcess.startWith()) {
            for (int i = 0; i < Scenario.CONSUMER_COUNT; i++) {
                logFiles.add(Files.createTempFile("consumer-", ".log"));
                consumers.add(new ProcessBuilder(JavaProcess.buildCommand(List.of(
                                "-cp",
                                System.getProperty("java.class.path"),
                                ConsumerProcess.class.getName(),
                                scenario.name(),
                                bootstrapServers,
                                "redis://127.0.0.1:" + redis.getPort())))
                        .redirectErrorStream(true)
                        .redirectOutput(logFiles.getLast().toFile())
                        .start());
            }
            await().atMost(Duration.ofMinutes(2))
                    .during(Duration.ofSeconds(2))
                    .until(() -> ConsumerLog.read(logFiles).isBalanced());
            long initialAssignmentCount = ConsumerLog.read(logFiles).countAssignments();
            Instant deadline = Instant.now().plus(MAX_RUN_TIME);
            sendBacklog(scenario.name(), bootstrapServers);
            injectFault(scenario.fault, consumers.getFirst(), redis);
            while (ConsumerLog.read(logFiles).countDistinctRecords() < Scenario.RECORD_COUNT
                    && Instant.now().isBefore(deadline)) {
                Thread.sleep(Duration.ofSeconds(3));
            }
            printRow(scenario, ConsumerLog.read(logFiles), initialAssignmentCount);
        } finally {
            consumers.forEach(consumer -> consumer.destroyForcibly().onExit().join());
            for (Path file : logFiles) {
                Files.delete(file);
            }
        }
    }

    private static void sendBacklog(String topic, String bootstrapServers) {
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(
                Map.of("bootstrap.servers", bootstrapServers), new StringSerializer(), new StringSerializer())) {
            for (int index = 0; index < Scenario.RECORD_COUNT; index++) {
                producer.send(
                        new ProducerRecord<>(topic, index % Scenario.PARTITION_COUNT, null, Integer.toString(index)));
            }
        }
    }

    /**
     * Injects {@code fault} after {@link #FAULT_DELAY}. With a window of 15 s, the second window's permits are
     * exhausted by then, so the consumer is killed while it is paused.
     */
    private static void injectFault(Scenario.Fault fault, Process consumer, RedisProcess redis)
            throws InterruptedException {
        Thread.sleep(FAULT_DELAY);
        switch (fault) {
            case NONE -> {}
            case KILL_CONSUMER -> consumer.destroyForcibly();
            case STOP_REDIS -> {
                redis.kill();
                Thread.sleep(OUTAGE_DURATION);
                redis.restart();
            }
        }
    }

    private static void printRow(Scenario scenario, ConsumerLog log, long initialAssignmentCount) {
        Duration window = Duration.ofSeconds(scenario.windowSeconds);
        System.out.printf(
                "| %s | %d per %d s | %.1f | %d | %d | %d | %d | %d | %d | %d | %.1f%% |%n",
                scenario,
                scenario.limit,
                scenario.windowSeconds,
                (log.records().getLast().epochMicros()
                                - log.records().getFirst().epochMicros())
                        / 1e6,
                log.countDistinctRecords(),
                log.records().size() - log.countDistinctRecords(),
                log.countOutOfSequence(),
                log.countAssignments() - initialAssignmentCount,
                log.errorCount(),
                log.findPeakCount(window),
                log.findPeakCount(window.multipliedBy(95).dividedBy(100)),
                100 * log.computeUtilization(scenario));
    }
}
