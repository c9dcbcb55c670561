package io.ratelimit.benchmarks.contender;

/** A bean with a trivial method, so that the duration of a call is the limiter's overhead. */
interface BenchmarkService {

    boolean call(String customer);
}
