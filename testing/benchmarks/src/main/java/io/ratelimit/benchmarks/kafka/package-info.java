/** A benchmark in which three Kafka consumer processes drain a backlog under a shared limit. */
@NullMarked
package io.ratelimit.benchmarks.kafka;

import org.jspecify.annotations.NullMarked;
