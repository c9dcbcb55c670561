/** The adapter for Spring AMQP on RabbitMQ, which blocks the listener thread. */
@NullMarked
package io.ratelimit.internal.adapter.listener.rabbit;

import org.jspecify.annotations.NullMarked;
