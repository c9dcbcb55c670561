package io.ratelimit;

/**
 * Applies the limits that have {@code hosts} to a {@code RestClient} or {@code RestTemplate} that is created without
 * Spring Boot's builders. The starter provides a bean of this type.
 *
 * <p>Spring Boot's builders already apply these limits. If you add the interceptor to such a builder too, each request
 * is still counted only once.
 *
 * <pre>{@code
 * RestClient.builder().requestInterceptor(rateLimitInterceptor).build();
 * }</pre>
 */
public interface RateLimitInterceptor extends org.springframework.http.client.ClientHttpRequestInterceptor {}
