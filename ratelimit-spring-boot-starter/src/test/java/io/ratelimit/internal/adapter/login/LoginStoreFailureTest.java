package io.ratelimit.internal.adapter.login;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.DocExample;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.caller.DetachedCall;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.spi.RateLimitStore;
import java.io.IOException;
import java.time.Duration;
import java.time.InstantSource;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.beans.BeanUtils;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.BadCredentialsException;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.authentication.ReactiveAuthenticationManagerAdapter;
import org.springframework.security.authentication.TestingAuthenticationToken;

/** Tests the login guard during a store outage, and with nested authentication managers. */
class LoginStoreFailureTest {
    private static final CallContext CLIENT_CONTEXT =
            new DetachedCall("203.0.113.9", "203.0.113.9", true, Identity.ANONYMOUS, Map.of(), CallContext.UNBOUNDED);

    private final AtomicBoolean storeDown = new AtomicBoolean();

    static class AuthenticationManagerConfiguration {
        @Bean
        AuthenticationManager blocking() {
            return token -> {
                if (!token.getCredentials().equals("secret")) {
                    throw new BadCredentialsException("wrong");
                }
                return new TestingAuthenticationToken(token.getName(), "", "USER");
            };
        }

        @Bean
        ReactiveAuthenticationManager reactive(AuthenticationManager blocking) {
            return new ReactiveAuthenticationManagerAdapter(blocking);
        }
    }

    private ApplicationContextRunner createRunner(String... properties) {
        RateLimitStore mapStore = (RateLimitStore) BeanUtils.instantiateClass(
                DocExample.compileExample("stores.md", "MapStore", source -> source)
                        .getConstructors()[0],
                InstantSource.system());
        return Contexts.createRunner(AuthenticationManagerConfiguration.class)
                .withBean(
                        RateLimitStore.class,
                        () -> batch -> storeDown.get()
                                ? CompletableFuture.failedFuture(new IOException("down"))
                                : mapStore.execute(batch))
                .withPropertyValues("ratelimit.login.enabled=true", "ratelimit.custom.timeout=10s")
                .withPropertyValues(properties);
    }

    /**
     * Attempts a login with each of {@code passwords}, and returns one letter per attempt: {@code p} (passed),
     * {@code f} (failed) or {@code r} (rejected).
     */
    private static String attemptLogins(ApplicationContext context, String... passwords) {
        return Stream.of(passwords)
                .map(password -> catchThrowable(() -> CurrentCall.runWithCall(
                        CLIENT_CONTEXT,
                        () -> context.getBean(AuthenticationManager.class)
                                .authenticate(LoginApps.createToken("alice", password)))))
                .map(thrown -> thrown == null
                        ? "p"
                        : thrown instanceof BadCredentialsException
                                ? "f"
                                : thrown instanceof RateLimitExceededException ? "r" : thrown.toString())
                .collect(Collectors.joining());
    }

    private void setStoreDown(ApplicationContext context, boolean isDown) {
        storeDown.set(isDown);
        BucketStore bucketStore = context.getBean(BucketStore.class);
        await().until(() -> bucketStore.getStatus().degraded() == isDown
                && bucketStore.getStatus().remote().pendingBucketCount() == 0);
    }

    @Test
    void successfulLoginDuringOutageClearsEarlierFailures() {
        createRunner().run(context -> {
            assertThat(attemptLogins(context, "a", "b")).isEqualTo("ff");
            setStoreDown(context, true);
            assertThat(attemptLogins(context, "a", "b", "secret", "a", "b", "c", "secret", "a"))
                    .isEqualTo("ffpfffpf");
            setStoreDown(context, false);
            assertThat(attemptLogins(context, "a", "b", "c", "d", "secret")).isEqualTo("ffffr");
        });
    }

    @Test
    void lockoutStartedDuringOutageKeepsItsExpiryAfterRecovery() {
        createRunner("ratelimit.limits.login-attempt.limit=2", "ratelimit.limits.login-attempt.window=10s")
                .run(context -> {
                    setStoreDown(context, true);
                    assertThat(attemptLogins(context, "a", "b", "secret")).isEqualTo("ffr");
                    context.getBean(ManualTicker.class).advanceTime(Duration.ofMinutes(5));
                    setStoreDown(context, false);
                    assertThat(context.getBean(RateLimiter.class)
                                    .peek("login-attempt", List.of("alice", CLIENT_CONTEXT.getIp()))
                                    .retryAfter())
                            .hasMinutes(10);
                });
    }

    @Test
    void blockingManagerBehindReactiveAdapterIsCountedOnce() {
        createRunner().run(context -> {
            assertThatThrownBy(() -> context.getBean(ReactiveAuthenticationManager.class)
                            .authenticate(LoginApps.createToken("alice", "guess"))
                            .contextWrite(reactorContext -> reactorContext.put(CallContext.class, CLIENT_CONTEXT))
                            .block())
                    .isInstanceOf(BadCredentialsException.class);
            assertThat(context.getBean(RateLimiter.class)
                            .request("login-account", "alice")
                            .usage()
                            .used())
                    .isOne();
        });
    }
}
