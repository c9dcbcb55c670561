package io.ratelimit;

/**
 * Applies the limits that have {@code hosts} to an OkHttp client, or to an SDK that accepts an OkHttp interceptor. The
 * starter provides a bean of this type if OkHttp is on the class path. Spring AI's auto-configured OpenAI and Anthropic
 * models already use the interceptor.
 *
 * <pre>{@code
 * new OkHttpClient.Builder().addInterceptor(rateLimitOkHttpInterceptor).build();
 * }</pre>
 */
public interface RateLimitOkHttpInterceptor extends okhttp3.Interceptor {}
