/**
 * A small payments service. Read {@code PaymentController}, {@code Gateway}, {@code SmsSender} and
 * {@code LoginController} in that order, then {@code application.yml}.
 */
@NullMarked
package io.ratelimit.sample;

import org.jspecify.annotations.NullMarked;
