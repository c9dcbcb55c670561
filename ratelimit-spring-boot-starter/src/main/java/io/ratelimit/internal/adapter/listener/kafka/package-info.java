/** The adapter for Spring Kafka, which seeks back and pauses if a wait would exceed the poll interval. */
@NullMarked
package io.ratelimit.internal.adapter.listener.kafka;

import org.jspecify.annotations.NullMarked;
