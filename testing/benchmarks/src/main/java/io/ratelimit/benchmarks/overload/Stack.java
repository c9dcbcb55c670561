package io.ratelimit.benchmarks.overload;

/** The web server, and the resource that limits the application's throughput. */
enum Stack {
    PLATFORM("query", 470),
    VIRTUAL("query", 470),
    WEBFLUX("query", 470),
    /** Tomcat with platform threads, and work that needs only the CPU. */
    CPU("compute", 160 * Runtime.getRuntime().availableProcessors()),
    /** Tomcat with virtual threads, and work that needs only the CPU. */
    VIRTUAL_CPU("compute", 160 * Runtime.getRuntime().availableProcessors()),
    /** WebFlux, with work that needs only the CPU and that runs on the event loop. */
    WEBFLUX_CPU("compute", 160 * Runtime.getRuntime().availableProcessors());

    final String workload;

    /** The approximate capacity in requests per second, of which each load is a multiple. */
    final int capacity;

    Stack(String workload, int capacity) {
        this.workload = workload;
        this.capacity = capacity;
    }

    boolean isCpuBound() {
        return workload.equals("compute");
    }
}
