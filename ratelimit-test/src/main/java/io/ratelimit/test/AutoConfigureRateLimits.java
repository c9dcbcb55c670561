package io.ratelimit.test;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;

/**
 * Enables rate limits in a Spring Boot test or in a slice test such as {@code @WebMvcTest}, and registers a
 * {@link RateLimitTester} bean.
 *
 * <p>The limiter uses a manual clock, which moves only when the test calls {@link RateLimitTester#advance}. Each test
 * starts at midnight UTC, with full buckets, no overrides, and no limits that were created at run time.
 */
@Target(ElementType.TYPE)
@Retention(RetentionPolicy.RUNTIME)
@Documented
@Inherited
@ImportAutoConfiguration
public @interface AutoConfigureRateLimits {

    /**
     * Whether every limit uses the memory store. If false, the test uses the stores that the application configures,
     * with a random key prefix that isolates the test's buckets.
     */
    boolean inMemory() default true;
}
