package io.ratelimit.benchmarks.overload;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;

/**
 * A period of open-loop load: requests arrive as a Poisson process, whether or not earlier requests have been answered.
 * A latency is measured from the time at which its request was due.
 */
final class Scenario implements AutoCloseable {
    /** The load of the quiet tenants, or of the higher priority, as a fraction of the capacity. */
    static final double PROTECTED_LOAD = 0.45;

    private static final int QUIET_TENANT_COUNT = 9;
    private static final long PROBE_INTERVAL_NANOS = 100_000_000;

    enum Traffic {
        QUIET_TENANTS,
        PRIORITIES,
        ONE_TENANT
    }

    /** The responses to the requests of one phase. They are complete when the scenario is closed. */
    record Phase(Duration duration, Responses all, Responses protectedCalls, Responses probes) {
        double getGoodput() {
            return all.getTimelyCount() * 1000.0 / duration.toMillis();
        }
    }

    private final SplittableRandom random = new SplittableRandom(1);
    private final LoadClient client;
    private final Stack stack;
    private final Protection protection;
    private final Traffic traffic;

    Scenario(int port, Stack stack, Protection protection, Traffic traffic) throws IOException {
        this.client = new LoadClient(port);
        this.stack = stack;
        this.protection = protection;
        this.traffic = traffic;
    }

    Phase runPhase(double load, int seconds) throws IOException {
        return runPhase(load, seconds, stack.workload);
    }

    /** @param workload the name of a workload of {@link Backend}, or {@code mixed} for fast and slow queries */
    Phase runPhase(double load, int seconds, String workload) throws IOException {
        Phase phase = new Phase(Duration.ofSeconds(seconds), new Responses(), new Responses(), new Responses());
        long endsAt = System.currentTimeMillis() + phase.duration().toMillis() + 2000;
        long startNanos = System.nanoTime();
        long probeDueNanos = startNanos;
        for (long dueNanos = startNanos;
                dueNanos - startNanos < phase.duration().toNanos();
                dueNanos += (long) (random.nextExponential() * 1e9 / (load * stack.capacity))) {
            client.pollUntil(dueNanos);
            boolean isProtected = traffic != Traffic.ONE_TENANT && random.nextDouble() < PROTECTED_LOAD / load;
            int tenantIndex =
                    isProtected && traffic == Traffic.QUIET_TENANTS ? 2 + random.nextInt(QUIET_TENANT_COUNT) : 1;
            String section = isProtected && traffic == Traffic.PRIORITIES ? "checkout" : "shop";
            // Every eleventh query is slow, which keeps the mean at 20 ms.
            String name = !workload.equals("mixed") ? workload : random.nextInt(11) == 0 ? "slow" : "fast";
            sendRequest(
                    "/" + protection + "/" + section + "/" + name + "?endsAt=" + endsAt,
                    tenantIndex,
                    dueNanos,
                    isProtected ? List.of(phase.all(), phase.protectedCalls()) : List.of(phase.all()));
            if (dueNanos - probeDueNanos >= 0) {
                sendRequest("/actuator/health", 1, dueNanos, List.of(phase.probes()));
                probeDueNanos += PROBE_INTERVAL_NANOS;
            }
        }
        return phase;
    }

    private void sendRequest(String path, int tenantIndex, long dueNanos, List<Responses> recorders)
            throws IOException {
        client.sendRequest(path, "192.0.2." + tenantIndex, status -> {
            long latencyNanos = System.nanoTime() - dueNanos;
            recorders.forEach(responses -> responses.recordResponse(status, latencyNanos));
        });
    }

    @Override
    public void close() throws IOException {
        client.close();
    }
}
