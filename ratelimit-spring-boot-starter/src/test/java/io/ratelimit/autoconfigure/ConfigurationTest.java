package io.ratelimit.autoconfigure;

import static io.ratelimit.Contexts.countAllowedCalls;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.properties.LimitProperties;
import io.ratelimit.internal.properties.RawProperty;
import java.lang.reflect.Method;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ApplicationContext;
import org.springframework.core.env.SystemEnvironmentPropertySource;

class ConfigurationTest {

    static class SearchService {
        @RateLimited(name = "web-search", limit = 1, window = "1h")
        public void findDocuments(String text) {}
    }

    private static Quota getQuota(ApplicationContext context, String limitName) {
        return context.getBean(LimitRegistry.class)
                .findLimit(limitName)
                .getDefinition()
                .quota();
    }

    @Test
    void yamlOverridesIndividualAnnotationAttributes() {
        Contexts.createRunnerWithYaml("ratelimit.limits.webSearch: {limit: 2, key: '#text'}", SearchService.class)
                .run(context -> {
                    SearchService searchService = context.getBean(SearchService.class);

                    assertThat(countAllowedCalls(3, () -> searchService.findDocuments("a"))
                                    + countAllowedCalls(3, () -> searchService.findDocuments("b")))
                            .isEqualTo(4);
                    assertThat(getQuota(context, "web-search").series()).isEqualTo("web-search:token-bucket:1h");
                });
    }

    @ParameterizedTest
    @ValueSource(strings = {"RATELIMIT_LIMITS_MYAPI_LIMIT", "RATELIMIT_LIMITS_MY_API_LIMIT"})
    void environmentVariableOverridesLimitAndKeepsBucketSeries(String variableName) {
        Map<String, Object> environmentVariables = Map.of(
                variableName,
                "7",
                "RATELIMIT_LIMITS_MY_API_ON_STORE_FAILURE",
                "deny",
                "RATELIMIT_SERVICE_HOST",
                "10.0.0.1");
        Contexts.createRunnerWithYaml("ratelimit.limits.my-api: {limit: 2, window: 1m}")
                .withInitializer(context -> context.getEnvironment()
                        .getPropertySources()
                        .addFirst(new SystemEnvironmentPropertySource("test-systemEnvironment", environmentVariables)))
                .run(context -> {
                    assertThat(getQuota(context, "my-api").limit()).isEqualTo(7);
                    assertThat(getQuota(context, "my-api").series()).isEqualTo("my-api:token-bucket:1m");
                    assertThat(context.getBean(LimitRegistry.class)
                                    .findLimit("my-api")
                                    .getDefinition()
                                    .onStoreFailure())
                            .isEqualTo(OnStoreFailure.DENY);
                });
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "{limit: 1000, window: 1m, algorithm: sliding-window}",
                "{limit: 1_000, window: 60s, algorithm: SLIDING_WINDOW}",
                "{limit: ' 1000 ', window: PT1M, algorithm: slidingWindow}",
                "{Limit: 1000.0, window: '${unset:60000ms}', algorithm: Sliding Window, mode: enforce}"
            })
    void parsesAlternativeValueFormats(String limitYaml) {
        Contexts.createRunnerWithYaml("ratelimit.limits.a.b: " + limitYaml)
                .run(context -> assertThat(getQuota(context, "a.b"))
                        .isEqualTo(new Quota(
                                "a.b:sliding-window:1m",
                                Algorithm.SLIDING_WINDOW,
                                1000,
                                0,
                                new Window(60_000_000_000L),
                                Mode.ENFORCE,
                                CallerQuotaParameters.NONE)));
    }

    @Test
    void parsesUnquotedOffAsMode() {
        Contexts.createRunnerWithYaml("ratelimit.limits.web-search.mode: off", SearchService.class)
                .run(context -> assertThat(countAllowedCalls(
                                3, () -> context.getBean(SearchService.class).findDocuments("a")))
                        .isEqualTo(3));
    }

    @Test
    void highestPriorityPropertySourceReplacesWholeList() {
        Contexts.createRunnerWithYaml(
                        "ratelimit.limits.api: {limit: 1, window: 1m, paths: [/a, /b, /c], exclude-paths: []}")
                .withPropertyValues("ratelimit.limits.api.paths=/x/{id:[0-9]{1,3}}, /y,")
                .run(context -> assertThat(context.getBean(LimitRegistry.class)
                                .findConfiguredDeclaration("api")
                                .route()
                                .paths())
                        .extracting(ConfigValue::text)
                        .containsExactly("/x/{id:[0-9]{1,3}}", "/y"));
    }

    @ParameterizedTest
    @CsvSource(delimiterString = "=>", quoteCharacter = '`', textBlock = """
            limits.a: {limit: 1, window: 60} => ratelimit.limits.a.window is '60' => 60s
            limits.a: {limit: 1, window: 1M} => minutes or months => 1m
            limits.a: {limit: 1, window: 1 minute} => '1 minute' => 1m
            limits.a: {limit: 1, window: 0s} => '0s' => 1ms
            limits.a: {limit: 1} => ratelimit.limits.a has no window => check its name
            limits.a: {limit: -1, window: 1m} => negative => from 0
            limits.a: {limit: 10/s, window: 1m} => '10/s' => digits
            limits.a: {limit: 1, windw: 1m} => ratelimit.limits.a.windw => window
            limits.a: {limit: 1, window: 1m, algorithm: leaky} => 'leaky' => token-bucket
            limits.a: {limit: 1, window: 1m, algorithm: fixed-window, burst: 2} => burst is '2' => Remove it
            limits.a: {limit: 1, window: 1m, key: ip} => nothing would use it => Add paths
            limits.a: {limit: 1, window: 1m, methods: [GET]} => no paths => Add paths
            limits.a: {limit: 1, window: 1m, paths: []} => paths is empty => Give it a value
            limits.a: 5 => ratelimit.limits.a is not => <name>.<property>
            limits.web-search.key: #text => key is empty => quote a value that starts with #
            limits.web-search.max-wait: 500 => '500' => 500ms
            stor: redis => ratelimit.stor is not a property => store
            redis.timeot: 1s => ratelimit.redis.timeot => redis.timeout
            key-secret: => ratelimit.key-secret is empty => remove it
            key-secret: ${UNSET_SECRET} => UNSET_SECRET => Define
            memory.max-keys: 0 => max-keys is '0' => from 1
            redis.timeout: 0 => ratelimit.redis.timeout => 1ms
            store: redis => no Redis connection factory => spring-boot-starter-data-redis
            """)
    void invalidConfigurationFailsStartup(String yaml, String expectedProblem, String expectedFix) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit." + yaml, SearchService.class), expectedProblem, expectedFix);
    }

    @Test
    void usesRedisStoreWithOnlySpringBootRedisProperties() {
        RedisServer redis = RedisServer.getShared();
        String applicationName = UUID.randomUUID().toString();
        Contexts.createRunner(SearchService.class)
                .withConfiguration(AutoConfigurations.of(DataRedisAutoConfiguration.class))
                .withPropertyValues(
                        "spring.data.redis.port=" + redis.getPort(), "spring.application.name=" + applicationName)
                .run(context -> {
                    assertThat(countAllowedCalls(
                                    2,
                                    () -> context.getBean(SearchService.class).findDocuments("a")))
                            .isEqualTo(1);
                    assertThat(redis.<List<String>>runCommands(commands ->
                                    commands.keys("ratelimit:" + applicationName + ":web-search:token-bucket:1h:*")))
                            .hasSize(1);
                });
    }

    @Test
    void keySecretChangesBucketId() {
        Set<BucketId> bucketIds = new HashSet<>();
        for (String property :
                List.of("ratelimit.enabled=on", "ratelimit.key-secret=one", "ratelimit.key-secret=two")) {
            Contexts.createRunner(SearchService.class)
                    .withPropertyValues(property)
                    .run(context ->
                            bucketIds.add(context.getBean(LimitRegistry.class).computeBucketId("web-search", "k")));
        }
        assertThat(bucketIds).hasSize(3);
    }

    @Test
    void disabledLimiterAllowsAllCallsAndStillProvidesBean() {
        Contexts.createRunner(SearchService.class)
                .withPropertyValues("ratelimit.enabled=false")
                .run(context -> {
                    RateLimiter limiter = context.getBean(RateLimiter.class);

                    assertThat(countAllowedCalls(
                                    3,
                                    () -> context.getBean(SearchService.class).findDocuments("a")))
                            .isEqualTo(3);
                    assertThat(limiter.tryAcquire("any", "k").allowed()).isTrue();
                    assertThat(limiter.tryAcquireAsync("any", "k", 5).join().allowed())
                            .isTrue();
                    assertThat(limiter.reset("any", "k")).isFalse();
                });
    }

    @Test
    void annotationDeclaresOnlyAttributesOfTheTable() {
        List<String> annotationAttributes = Stream.of(RateLimited.class.getDeclaredMethods())
                .map(Method::getName)
                .filter(name -> !name.equals("name"))
                .toList();
        assertThat(Attribute.listAttributes(attribute -> attribute.isValidOn(Attribute.Target.METHOD)))
                .map(Attribute::toCamelCase)
                .containsAll(annotationAttributes);
        assertThat(Attribute.listAttributes(Attribute::isExpression))
                .map(Attribute::toCamelCase)
                .isSubsetOf(annotationAttributes);
    }

    @Test
    void limitPropertiesDeclareEveryAttribute() {
        assertThat(RawProperty.listPropertyNames(LimitProperties.class))
                .containsAll(
                        Stream.of(Attribute.values()).map(Names::formatEnum).toList());
    }

    @Test
    @ExtendWith(OutputCaptureExtension.class)
    void startupFailureReportIncludesDescriptionAndAction(CapturedOutput output) {
        SpringApplication application = new SpringApplication(RateLimitAutoConfiguration.class);
        application.setWebApplicationType(WebApplicationType.NONE);

        assertThatThrownBy(() -> application.run("--ratelimit.limits.a.limit=1", "--ratelimit.limits.a.window=60"))
                .isInstanceOf(RuntimeException.class);
        assertThat(output)
                .containsSubsequence("Description:", "ratelimit.limits.a.window is '60'", "Action:", "60s")
                .doesNotContain("\tat ");
    }
}
