package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Consumer;
import java.util.random.RandomGenerator;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Compares a store with the {@link ReferenceModel}, with calls distributed over two instances. */
public abstract class StorePropertyCases {

    private static final long SEED = 20300101;
    private static final List<Long> COMMON_LIMITS = List.of(1L, 2L, 3L, 7L, 10L, 100L, 128L, 129L, 1000L, 9973L);
    private static final List<Long> LARGE_LIMITS = List.of(1_000_000L, 1_000_000_000L, 1L << 30, 1L << 40);

    public record QuotaParameters(Algorithm algorithm, long limit, long burst, long windowMillis) {

        public long getCapacity() {
            return burst == 0 ? limit : burst;
        }

        public long getWindowNanos() {
            return windowMillis * 1_000_000;
        }
    }

    /**
     * A generated call. {@code delayPermille} is the delay before the call in thousandths of the window, and
     * {@code costPercent} is the cost as a percentage of the capacity.
     */
    public record Step(int delayPermille, int jitterNanos, int costPercent, int actionSelector) {}

    private StoreFixture fixture;
    private List<LimiterTestApp> apps;
    private int trialCount;
    private String key;

    protected abstract StoreFixture createFixture();

    @BeforeEach
    protected void startInstances() {
        fixture = createFixture();
        apps = List.of(fixture.startInstance(), fixture.startInstance());
    }

    @AfterEach
    protected void stopInstances() {
        fixture.close();
    }

    /** Runs the property once for each seed. A failure names the seed that reproduces it. */
    protected static void forEachSeed(int seedCount, Consumer<RandomGenerator> property) {
        for (long seed = SEED; seed < SEED + seedCount; seed++) {
            try {
                property.accept(new SplittableRandom(seed));
            } catch (AssertionError failure) {
                throw new AssertionError("The property failed for seed=" + seed, failure);
            }
        }
    }

    protected static QuotaParameters generateCommonParameters(RandomGenerator random) {
        return generateParameters(random, COMMON_LIMITS);
    }

    private static QuotaParameters generateParametersOfAnySize(RandomGenerator random) {
        return Stream.generate(() -> generateParameters(random, random.nextBoolean() ? COMMON_LIMITS : LARGE_LIMITS))
                .filter(parameters -> parameters.limit() <= parameters.getWindowNanos())
                .findFirst()
                .orElseThrow();
    }

    private static QuotaParameters generateParameters(RandomGenerator random, List<Long> limits) {
        Algorithm algorithm =
                pickElement(random, List.of(Algorithm.TOKEN_BUCKET, Algorithm.FIXED_WINDOW, Algorithm.SLIDING_WINDOW));
        long limit = pickElement(random, limits);
        long burst = limit * pickElement(random, List.of(0, 0, 1, 6)) / 2;
        long windowMillis = pickElement(random, List.of(1L, 200L, 7001L, 60_000L, 3_600_000L, 86_400_000L));
        return new QuotaParameters(algorithm, limit, algorithm == Algorithm.TOKEN_BUCKET ? burst : 0, windowMillis);
    }

    private static List<Step> generateSteps(RandomGenerator random) {
        return Stream.generate(() -> new Step(
                        pickElement(random, List.of(0, 0, 0, 1, 3, 7, 10, 50, 100, 333, 500, 990, 1000)),
                        pickElement(random, List.of(0, 0, 1, 12_345)),
                        pickElement(random, List.of(0, 1, 3, 10, 20, 33, 50, 70, 100)),
                        random.nextInt(6)))
                .limit(random.nextInt(20, 51))
                .toList();
    }

    private static <T> T pickElement(RandomGenerator random, List<T> elements) {
        return elements.get(random.nextInt(elements.size()));
    }

    private ReferenceModel startTrial(QuotaParameters parameters) {
        key = "key" + trialCount++;
        apps.forEach(app -> app.defineLimit(
                "api",
                parameters.algorithm(),
                parameters.limit(),
                parameters.windowMillis() + "ms",
                parameters.burst()));
        return new ReferenceModel(
                parameters.algorithm(), parameters.limit(), parameters.getCapacity(), parameters.getWindowNanos());
    }

    /** Advances the clock by the delay of {@code step}, and returns a check with the cost of {@code step}. */
    private LimitCheck advanceAndCreateCheck(QuotaParameters parameters, Step step, long maxWaitNanos) {
        fixture.ticker.advanceTime(
                Duration.ofNanos(parameters.getWindowNanos() / 1000 * step.delayPermille() + step.jitterNanos()));
        return selectApp(step)
                .createCheck("api", key)
                .withCostAndMaxWait(Math.max(1, parameters.getCapacity() * step.costPercent() / 100), maxWaitNanos);
    }

    private LimiterTestApp selectApp(Step step) {
        return apps.get(step.actionSelector() % 2);
    }

    @Test
    public void decisionsMatchReferenceModel() {
        forEachSeed(150, random -> assertDecisionsMatchModel(generateCommonParameters(random), generateSteps(random)));
    }

    private void assertDecisionsMatchModel(QuotaParameters parameters, List<Step> steps) {
        ReferenceModel model = startTrial(parameters);
        boolean mayExpireLate = parameters.algorithm() == Algorithm.SLIDING_WINDOW && parameters.limit() > 128;
        for (Step step : steps) {
            LimitCheck check = selectApp(step).admitChecks(advanceAndCreateCheck(parameters, step, 0));
            long now = fixture.ticker.now();
            long maxRemaining = model.computeRemaining(now);
            long minRemaining = mayExpireLate ? model.computeRemainingWithLateExpiry(now) : maxRemaining;
            if (check.isAllowed()) {
                assertThat(check.getRemaining() + check.getCost()).isBetween(minRemaining, maxRemaining);
                model.recordAcquisition(now, check.getCost());
            } else {
                assertThat(check.isCounted()).isTrue();
                assertThat(check.getCost()).isGreaterThan(minRemaining);
                // A cached rejection may not include the other instance's last call, but a peek reads the store.
                assertThat(selectApp(step).getRemaining("api", key)).isBetween(minRemaining, maxRemaining);
            }
        }
    }

    @Test
    public void admitsRetryAfterTheAdvertisedDelay() {
        forEachSeed(150, random -> assertRetryIsAdmitted(generateParametersOfAnySize(random), generateSteps(random)));
    }

    private void assertRetryIsAdmitted(QuotaParameters parameters, List<Step> steps) {
        ReferenceModel model = startTrial(parameters);
        for (Step step : steps) {
            LimiterTestApp app = selectApp(step);
            LimitCheck check = app.admitChecks(advanceAndCreateCheck(parameters, step, 0));
            if (!check.isAllowed()) {
                // A rejection may be based on stale cached state and report too short a retry delay, so the delay is
                // read with a peek.
                LimitResult currentResult =
                        app.peekBucket(app.createCheck("api", key).withCostAndMaxWait(check.getCost(), 0));
                fixture.ticker.advanceTime(Duration.ofNanos(currentResult.getRetryNanos()));
                assertThat(app.limiter().tryAcquire("api", key, check.getCost()).allowed())
                        .isTrue();
            }
            model.recordAcquisition(fixture.ticker.now(), check.getCost());
        }
        assertThat(model.computeMaxWindowUsage()).isLessThanOrEqualTo(model.computeWorstCaseBound());
    }

    @Test
    public void staysWithinWorstCaseWithWaitsAndRefunds() {
        forEachSeed(200, random -> assertWorstCaseHolds(generateCommonParameters(random), generateSteps(random)));
    }

    /** Calls the store directly, so that a permit is reserved for a later time without a waiting thread. */
    private void assertWorstCaseHolds(QuotaParameters parameters, List<Step> steps) {
        ReferenceModel model = startTrial(parameters);

        List<LimitCheck> acquiredChecks = new ArrayList<>();
        for (Step step : steps) {
            LimiterTestApp app = selectApp(step);
            LimitCheck check = advanceAndCreateCheck(
                    parameters, step, step.actionSelector() == 0 ? 2 * parameters.getWindowNanos() : 0);
            if (step.actionSelector() >= 4 && !acquiredChecks.isEmpty()) {
                int refundIndex = Math.max(0, acquiredChecks.size() - 1 - step.costPercent() % 3);
                app.applyToStore(acquiredChecks.remove(refundIndex).toRefund());
            } else {
                app.applyToStore(check);
                if (check.holdsPermit()) {
                    assertThat(check.getUsableAt() - fixture.ticker.now()).isBetween(0L, check.getMaxWaitNanos());
                    acquiredChecks.add(check);
                }
            }
        }
        acquiredChecks.sort(Comparator.comparingLong(LimitCheck::getUsableAt));
        // A token bucket refunds whole permits, so it may exceed the model by a fraction of a permit.
        long roundingTolerance = parameters.algorithm() == Algorithm.TOKEN_BUCKET ? 1 : 0;
        for (LimitCheck check : acquiredChecks) {
            assertThat(check.getCost())
                    .isLessThanOrEqualTo(model.computeRemaining(check.getUsableAt()) + roundingTolerance);
            model.recordAcquisition(check.getUsableAt(), check.getCost());
        }
        assertThat(model.computeMaxWindowUsage()).isLessThanOrEqualTo(model.computeWorstCaseBound());
    }
}
