package io.ratelimit.benchmarks.driver;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import jdk.jfr.Configuration;
import jdk.jfr.Recording;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * The main class of a contender's JVM. It reads jobs from standard input, and writes a {@link Sample} for each job to
 * standard output. The JVM exits at the end of the input or on the first failure.
 */
public final class Worker {

    private @Nullable Measurement measurement;

    private Worker() {}

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            LoggerFactory.getLogger(Worker.class).error("The run failed", failure);
            Runtime.getRuntime().halt(1);
        });
        Worker worker = new Worker();
        BufferedReader jobReader = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = jobReader.readLine(); line != null; line = jobReader.readLine()) {
            System.out.println(MessageCodec.encode(worker.runJob(MessageCodec.decode(line, Job.class))));
        }
        System.exit(0);
    }

    private Sample runJob(Job job) throws Exception {
        switch (job) {
            case Job.Round round -> {
                return measureRound(requireNonNull(measurement), round);
            }
            case Job.Open openJob -> measurement = Measurement.open(openJob);
            case Job.WarmUp warmUp -> requireNonNull(measurement).warmUp(warmUp.maxDuration());
            case Job.Close _ -> {
                requireNonNull(measurement).close();
                measurement = null;
            }
        }
        return Sample.NONE;
    }

    private static Sample measureRound(Measurement measurement, Job.Round round) throws Exception {
        if (round.profilePath() == null) {
            return measurement.measureRound(round.duration());
        }
        try (Recording recording = new Recording(Configuration.getConfiguration("profile"))) {
            recording.start();
            Sample sample = measurement.measureRound(round.duration());
            recording.dump(Path.of(round.profilePath()));
            return sample;
        }
    }
}
