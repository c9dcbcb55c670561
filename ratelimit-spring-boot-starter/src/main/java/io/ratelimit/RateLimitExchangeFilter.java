package io.ratelimit;

/**
 * Applies the limits that have {@code hosts} to a {@code WebClient} that is created without Spring Boot's builder. The
 * starter provides a bean of this type. The filter never blocks a thread.
 *
 * <p>Spring Boot's builder already applies these limits. If you add the filter to that builder too, each request is
 * still counted only once.
 *
 * @see RateLimitInterceptor
 */
public interface RateLimitExchangeFilter
        extends org.springframework.web.reactive.function.client.ExchangeFilterFunction {}
