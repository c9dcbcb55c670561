package io.ratelimit.internal.adapter.login;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;

import com.unboundid.ldap.listener.InMemoryDirectoryServer;
import com.unboundid.ldap.listener.InMemoryDirectoryServerConfig;
import com.unboundid.ldap.listener.InMemoryListenerConfig;
import com.unboundid.ldap.listener.interceptor.InMemoryInterceptedSimpleBindRequest;
import com.unboundid.ldap.listener.interceptor.InMemoryOperationInterceptor;
import com.unboundid.ldap.sdk.LDAPException;
import com.unboundid.ldap.sdk.ResultCode;
import io.ratelimit.LoginLockouts;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.jdbc.TestDatabase;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.AuthenticationServiceException;
import org.springframework.security.authentication.BadCredentialsException;
import org.springframework.security.authentication.ProviderManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.authentication.dao.DaoAuthenticationProvider;
import org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.AuthenticationException;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.ldap.DefaultSpringSecurityContextSource;
import org.springframework.security.ldap.authentication.BindAuthenticator;
import org.springframework.security.ldap.authentication.LdapAuthenticationProvider;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.HttpServerErrorException;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/** Tests which password checks count as login failures, and which account each failure is attributed to. */
class PasswordCheckTest {
    private static final String LOGIN_GUARD_PROPERTIES =
            "ratelimit.login.enabled=true\nratelimit.trusted-proxies=127.0.0.1";

    /** Lets a test replace the authentication logic behind HTTP Basic and behind {@code /token}. */
    @RestController
    static class Application {
        volatile AuthenticationManager delegate = createManager(LoginApps::loadUser);

        @Autowired
        @Lazy
        AuthenticationManager manager;

        @Bean
        AuthenticationManager manager() {
            return token -> delegate.authenticate(token);
        }

        @Bean
        static SecurityFilterChain chain(HttpSecurity http) {
            return http.authorizeHttpRequests(requests -> requests.requestMatchers("/home")
                            .authenticated()
                            .anyRequest()
                            .permitAll())
                    .httpBasic(Customizer.withDefaults())
                    .csrf(csrf -> csrf.disable())
                    .build();
        }

        @GetMapping("/home")
        String getHome() {
            return "home";
        }

        @GetMapping("/token")
        ResponseEntity<Void> checkToken(@RequestParam String type) {
            try {
                manager.authenticate(
                        type.equals("jwt")
                                ? new UsernamePasswordAuthenticationToken(null, "expired")
                                : new OneTimeTokenAuthenticationToken("123456"));
                return ResponseEntity.ok().build();
            } catch (AuthenticationException e) {
                return ResponseEntity.status(401).build();
            }
        }
    }

    private static AuthenticationManager createManager(UserDetailsService userDetailsService) {
        DaoAuthenticationProvider provider = new DaoAuthenticationProvider(userDetailsService);
        provider.setPasswordEncoder(LoginApps.CommonConfiguration.encoder());
        return new ProviderManager(provider);
    }

    private static TestApp startApp(String... properties) {
        return Server.TOMCAT.startSecuredApp(
                List.of(Application.class), LOGIN_GUARD_PROPERTIES, String.join("\n", properties));
    }

    private static int signIn(TestApp app, String username, String password, String address) {
        return app.getHttpClient()
                .get(
                        "/home",
                        "Authorization",
                        TestHttpClient.buildBasicAuthorization(username, password),
                        "X-Forwarded-For",
                        address)
                .status();
    }

    private static List<Integer> signInRepeatedly(TestApp app, int attemptCount, String username, String password) {
        return IntStream.range(0, attemptCount)
                .mapToObj(_ -> signIn(app, username, password, "203.0.113.7"))
                .toList();
    }

    @Test
    @Tag("server")
    void usernamesEqualUnderDatabaseCollationShareLockout() {
        JdbcTemplate jdbcTemplate = TestDatabase.create("mariadb").createTemplate();
        jdbcTemplate.execute("CREATE TABLE account (name VARCHAR(50)) CHARACTER SET utf8mb4");
        jdbcTemplate.update("INSERT INTO account VALUES ('alice'), ('ross'), ('ann lee')");
        try (TestApp app = startApp()) {
            app.getBean(Application.class).delegate = createManager(username -> LoginApps.loadUser(
                    jdbcTemplate
                            .queryForList("SELECT name FROM account WHERE name = ?", String.class, username)
                            .stream()
                            .findFirst()
                            .orElse("nobody")));
            assertThat(signInRepeatedly(app, 1, "álice", "secret")).containsOnly(200);
            List.of("alice", "ross", "ann lee").forEach(username -> signInRepeatedly(app, 5, username, "wrong"));

            assertThat(List.of(
                            "álice",
                            "àlice",
                            "ALİCE",
                            "a\u0301lice",
                            "al\u200Bice",
                            "al\u00ADice",
                            "a" + "\u200B".repeat(1100) + "lice",
                            "roß",
                            "roßs",
                            "røss",
                            "aliـــce",
                            "ann  lee",
                            "ann\u00A0lee"))
                    .allSatisfy(username -> assertThat(signInRepeatedly(app, 1, username, "secret"))
                            .as(username)
                            .containsOnly(429));
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {51, 52})
    void ldapOutageCausesNoLockout(int resultCode) throws Exception {
        AtomicBoolean ldapDown = new AtomicBoolean(true);
        InMemoryDirectoryServerConfig config = new InMemoryDirectoryServerConfig("dc=test");
        config.setListenerConfigs(
                InMemoryListenerConfig.createLDAPConfig("ldap", InetAddress.getLoopbackAddress(), 0, null));
        config.addInMemoryOperationInterceptor(new InMemoryOperationInterceptor() {
            @Override
            public void processSimpleBindRequest(InMemoryInterceptedSimpleBindRequest request) throws LDAPException {
                if (ldapDown.get()) {
                    throw new LDAPException(ResultCode.valueOf(resultCode));
                }
            }
        });
        try (InMemoryDirectoryServer ldapServer = new InMemoryDirectoryServer(config);
                TestApp app = startApp()) {
            ldapServer.add("dn: dc=test", "objectClass: domain", "dc: test");
            ldapServer.add("dn: cn=alice,dc=test", "objectClass: person", "cn: alice", "sn: A", "userPassword: secret");
            ldapServer.startListening();
            DefaultSpringSecurityContextSource contextSource = new DefaultSpringSecurityContextSource(
                    "ldap://127.0.0.1:" + ldapServer.getListenPort() + "/dc=test");
            contextSource.afterPropertiesSet();
            BindAuthenticator authenticator = new BindAuthenticator(contextSource);
            authenticator.setUserDnPatterns(new String[] {"cn={0}"});
            app.getBean(Application.class).delegate =
                    new ProviderManager(new LdapAuthenticationProvider(authenticator));

            assertThat(signInRepeatedly(app, 6, "alice", "secret")).doesNotContain(200, 429);
            ldapDown.set(false);

            assertThat(signInRepeatedly(app, 1, "alice", "secret")).containsExactly(200);
            assertThat(signInRepeatedly(app, 6, "alice", "wrong")).containsExactly(401, 401, 401, 401, 401, 429);
        }
    }

    @Test
    void lockoutStoredUnderAccentedUsernameStillApplies() {
        try (TestApp app = startApp()) {
            app.countAllowed(5, "login-attempt", List.of("josé", "203.0.113.7"));

            assertThat(signInRepeatedly(app, 1, "José", "secret")).containsExactly(429);
        }
    }

    @Test
    void unlockResetsAccountBucketUnderAccentedUsername() {
        try (TestApp app = startApp()) {
            app.countAllowed(1000, "login-account", "josé");
            assertThat(signInRepeatedly(app, 1, "José", "secret")).containsExactly(429);

            app.getBean(LoginLockouts.class).unlock("José");

            assertThat(signInRepeatedly(app, 1, "José", "secret")).doesNotContain(429);
        }
    }

    @Test
    void unlockAcceptsAnyVariantOfUsername() {
        try (TestApp app = startApp()) {
            assertThat(signInRepeatedly(app, 6, "carol@example.test", "wrong")).endsWith(429);

            app.getBean(LoginLockouts.class).unlock(" Cárol@Example.test");

            assertThat(signInRepeatedly(app, 1, "carol@example.test", "secret")).containsExactly(200);
        }
    }

    /** Simulates the MongoDB driver's exception, which has no cause and no JDK supertype that indicates a timeout. */
    static class MongoTimeoutException extends RuntimeException {}

    @Test
    void userStoreFailureLeavesNoLockoutAfterRecovery() {
        List<RuntimeException> failures = List.of(
                new DataAccessResourceFailureException("Timed out", new MongoTimeoutException()),
                new MongoTimeoutException(),
                HttpServerErrorException.create(HttpStatus.SERVICE_UNAVAILABLE, "", null, null, null),
                new IllegalStateException("The user service answered 503"));
        try (TestApp app = startApp()) {
            for (RuntimeException failure : failures) {
                app.getBean(Application.class).delegate = createManager(_ -> {
                    throw failure;
                });
                List<Integer> statuses = signInRepeatedly(app, 6, "alice", "secret");
                app.getBean(Application.class).delegate = createManager(LoginApps::loadUser);

                assertThat(statuses.contains(429))
                        .as(failure.toString())
                        .isEqualTo(failure instanceof IllegalStateException);
                assertThat(signInRepeatedly(app, 1, "alice", "secret"))
                        .as(failure.toString())
                        .containsExactly(200);
            }

            assertThat(signInRepeatedly(app, 7, "nobody!", "wrong"))
                    .isEqualTo(signInRepeatedly(app, 7, "alice", "wrong"))
                    .endsWith(429, 429);
        }
    }

    @Test
    void userServiceErrorBehindCustomProviderCausesNoLockout() {
        try (TestApp app = startApp()) {
            app.getBean(Application.class).delegate = _ -> {
                throw new AuthenticationServiceException(
                        "The user service failed", new HttpServerErrorException(HttpStatus.INTERNAL_SERVER_ERROR));
            };
            assertThat(signInRepeatedly(app, 6, "alice", "secret")).doesNotContain(429);

            app.getBean(Application.class).delegate = createManager(LoginApps::loadUser);
            assertThat(signInRepeatedly(app, 1, "alice", "secret")).containsExactly(200);
        }
    }

    @Test
    @Tag("slow")
    void hungPasswordCheckDoesNotBlockIdenticalCheckIndefinitely() throws Exception {
        CompletableFuture<Void> checkStarted = new CompletableFuture<>();
        CompletableFuture<Void> unblockSignal = new CompletableFuture<>();
        try (TestApp app = startApp()) {
            app.getBean(Application.class).delegate = createManager(username -> {
                if (checkStarted.complete(null)) {
                    unblockSignal.join();
                }
                return LoginApps.loadUser(username);
            });
            CompletableFuture<Integer> hungCheck =
                    CompletableFuture.supplyAsync(() -> signIn(app, "alice", "secret", "203.0.113.7"));
            checkStarted.get(30, TimeUnit.SECONDS);
            try {
                assertThat(signInRepeatedly(app, 1, "alice", "secret")).containsExactly(200);
                assertThat(hungCheck).isNotDone();
            } finally {
                unblockSignal.complete(null);
            }
        }
    }

    @Test
    void correctPasswordWithExpiredCredentialsIsNotCountedAsFailure() {
        try (TestApp app = startApp()) {
            app.getBean(Application.class).delegate = createManager(
                    username -> User.withUserDetails(LoginApps.loadUser(username))
                            .credentialsExpired(true)
                            .build());

            assertThat(signInRepeatedly(app, 6, "alice", "secret")).containsOnly(401);
            assertThat(signInRepeatedly(app, 6, "alice", "wrong")).containsExactly(401, 401, 401, 401, 401, 429);
        }
    }

    @Test
    void namelessTokenIsNotCountedAndOneTimeTokenIsCountedByAddress() {
        try (TestApp app = startApp("ratelimit.limits.login-address.limit=7")) {
            app.getBean(Application.class).delegate = _ -> {
                throw new BadCredentialsException("Invalid token");
            };

            assertThat(app.getHttpClient().collectStatuses(10, "/token?type=jwt"))
                    .containsOnly(401);
            assertThat(app.getHttpClient().collectStatuses(8, "/token?type=one-time"))
                    .containsExactly(401, 401, 401, 401, 401, 401, 401, 429);
            assertThat(app.getHttpClient().collectStatuses(1, "/token?type=one-time", "X-Forwarded-For", "203.0.113.8"))
                    .containsExactly(401);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void parallelCorrectLoginsSucceedAndWrongPasswordChecksAreBounded(Server server) {
        Class<?> securityConfiguration = server == Server.TOMCAT
                ? LoginApps.ServletLoginConfiguration.class
                : LoginApps.ReactiveLoginConfiguration.class;
        try (TestApp app = server.startSecuredApp(
                List.of(LoginApps.CommonConfiguration.class, securityConfiguration, RequestCounter.class),
                LOGIN_GUARD_PROPERTIES,
                "ratelimit.max-waiting-requests=100")) {
            assertThat(signInInParallel(app, 0, _ -> "secret")).containsOnly(200);

            int initialCheckCount = LoginApps.PASSWORD_CHECK_COUNT.get();
            assertThat(signInInParallel(app, 100, i -> "wrong" + i % 10)).doesNotContain(200);
            assertThat(LoginApps.PASSWORD_CHECK_COUNT.get() - initialCheckCount).isEqualTo(5);
        }
    }

    /** Counts the requests that have reached the server, on both web stacks. */
    @Order(Ordered.HIGHEST_PRECEDENCE)
    static class RequestCounter implements Filter, WebFilter {
        final AtomicInteger requestCount = new AtomicInteger();

        @Override
        public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
                throws IOException, ServletException {
            requestCount.incrementAndGet();
            chain.doFilter(request, response);
        }

        @Override
        public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
            return chain.filter(exchange).doOnSubscribe(_ -> requestCount.incrementAndGet());
        }
    }

    /** Sends 100 concurrent login requests, and blocks the password checks until all requests have arrived. */
    private static List<Integer> signInInParallel(
            TestApp app, int earlierRequestCount, IntFunction<String> passwordForIndex) {
        LoginApps.passwordCheckGate = new CompletableFuture<>();
        try {
            List<CompletableFuture<TestHttpClient.Reply>> replies = IntStream.range(0, 100)
                    .mapToObj(i -> app.getHttpClient()
                            .sendRequestAsync(
                                    "GET",
                                    "/home",
                                    null,
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("service", passwordForIndex.apply(i))))
                    .toList();
            waitUntil(() -> app.getBean(RequestCounter.class).requestCount.get() == earlierRequestCount + 100);
            LoginApps.passwordCheckGate.complete(null);
            return replies.stream().map(reply -> reply.join().status()).toList();
        } finally {
            LoginApps.passwordCheckGate.complete(null);
        }
    }

    @Test
    void unfinishedAttemptsCauseNoLockout() {
        String redisProperties = "ratelimit.store=redis\nratelimit.redis.timeout=10s\nspring.application.name="
                + UUID.randomUUID() + "\nratelimit.redis.url=redis://127.0.0.1:"
                + RedisServer.getShared().getPort();
        Semaphore startedChecks = new Semaphore(0);
        CompletableFuture<Authentication> blockedAuthentication = new CompletableFuture<>();
        try (TestApp stalledInstance = startApp(redisProperties);
                TestApp healthyInstance = startApp(redisProperties)) {
            stalledInstance.getBean(Application.class).delegate = _ -> {
                startedChecks.release();
                return blockedAuthentication.join();
            };
            IntStream.range(0, 5)
                    .forEach(i -> stalledInstance
                            .getHttpClient()
                            .sendRequestAsync(
                                    "GET",
                                    "/home",
                                    null,
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("alice", "secret" + i),
                                    "X-Forwarded-For",
                                    "203.0.113.7"));
            startedChecks.acquireUninterruptibly(5);
            healthyInstance.getClock().advanceTime(Duration.ofSeconds(31));

            List<Integer> statuses = signInRepeatedly(healthyInstance, 1, "alice", "secret");
            blockedAuthentication.complete(null);
            assertThat(statuses).containsExactly(200);
        }
    }

    @Test
    void actuatorUnlocksAccountAtEveryAddress() {
        try (TestApp app = startApp(ActuatorClient.PROPERTIES, "ratelimit.limits.login-account.limit=14")) {
            for (int i = 0; i < 5; i++) {
                signIn(app, "carol@example.test", "wrong", "203.0.113.7");
                signIn(app, "carol@example.test", "wrong", "203.0.113.8");
                signIn(app, "dave", "wrong", "203.0.113.7");
            }
            IntStream.range(0, 4).forEach(_ -> signIn(app, "carol@example.test", "wrong", "203.0.113.9"));

            assertThat(ActuatorClient.of(app)
                            .delete("_login/lockouts?account=Carol@Example.test")
                            .status())
                    .isEqualTo(200);

            assertThat(signIn(app, "carol@example.test", "secret", "203.0.113.8"))
                    .isEqualTo(200);
            assertThat(signIn(app, "carol@example.test", "wrong", "203.0.113.9"))
                    .isEqualTo(401);
            assertThat(signIn(app, "carol@example.test", "secret", "203.0.113.9"))
                    .isEqualTo(200);
            assertThat(signInRepeatedly(app, 7, "carol@example.test", "wrong"))
                    .containsExactly(401, 401, 401, 401, 401, 429, 429);
            assertThat(signIn(app, "dave", "secret", "203.0.113.7")).isEqualTo(429);
        }
    }

    @Test
    @Tag("slow")
    void longStoreOutageDividesLoginAttemptQuotaAmongInstances() throws IOException {
        try (FaultInjectingProxy proxy =
                new FaultInjectingProxy(RedisServer.getShared().getPort())) {
            String redisProperties =
                    "ratelimit.store=redis\nratelimit.redis.timeout=5s\nratelimit.limits.login-attempt.limit=6\nspring.application.name="
                            + UUID.randomUUID() + "\nratelimit.redis.url=redis://127.0.0.1:" + proxy.getPort();
            try (TestApp firstInstance = startApp(redisProperties);
                    TestApp secondInstance = startApp(redisProperties)) {
                List.of(firstInstance, secondInstance).forEach(app -> app.waitUntilInstanceCountIs(2));
                proxy.refuseConnections();

                for (TestApp app : List.of(firstInstance, secondInstance)) {
                    app.waitUntilStoreIsDown();
                    app.getClock().advanceTime(Duration.ofSeconds(10));
                    assertThat(signInRepeatedly(app, 5, "alice", "wrong")).containsExactly(401, 401, 401, 429, 429);
                }
            }
        }
    }
}
