package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.model.BucketCommand.Charge;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Store test cases for calls with several limits, and for refunds. */
interface StackingCases {

    StoreFixture getFixture();

    @EveryAlgorithm
    default void rejectionConsumesNoPermitOfOtherLimitInEitherOrder(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance();
        for (boolean userFirst : List.of(true, false)) {
            String userLimitName = "user-" + userFirst;
            String globalLimitName = "all-" + userFirst;
            app.defineLimit(userLimitName, algorithm, 2, "1h").defineLimit(globalLimitName, algorithm, 5, "1h");
            List<String> allowedCallers = new ArrayList<>();
            for (String caller : ("A".repeat(20) + "BB").split("")) {
                LimitCheck userCheck = app.createCheck(userLimitName, caller);
                LimitCheck globalCheck = app.createCheck(globalLimitName, "all");
                if ((userFirst ? app.admitChecks(userCheck, globalCheck) : app.admitChecks(globalCheck, userCheck))
                                .findRejectedCheck()
                        == null) {
                    allowedCallers.add(caller);
                }
            }
            assertThat(allowedCallers).containsExactly("A", "A", "B", "B");
            assertThat(app.getRemaining(globalLimitName, "all")).isOne();
        }
    }

    @EveryAlgorithm
    default void chargeToSeveralLimitsCountsOnceWhenOneIsExhausted(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance();
        app.defineLimit("exhausted", algorithm, 1, "1h").defineLimit("spare", algorithm, 5, "1h");
        app.countAllowed("exhausted", "a", 1);

        app.admitChecks(
                app.createCheck("exhausted", "a").withCommand(new Charge(1)),
                app.createCheck("spare", "a").withCommand(new Charge(1)));

        assertThat(app.getRemaining("spare", "a")).isEqualTo(4);
    }

    @EveryAlgorithm
    default void rejectionByStoreConsumesNoPermitOfOtherLimit(Algorithm algorithm) {
        getFixture().startInstance(algorithm, 1, "1h").countAllowed("api", "a", 1);
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1h").defineLimit("all", algorithm, 5, "1h");
        LimitCheck globalCheck = app.admitChecks(app.createCheck("all", "all"), app.createCheck("api", "a"));
        assertThat(globalCheck.findRejectedCheck().getLimit().getName()).isEqualTo("api");
        assertThat(globalCheck.getRemaining()).isEqualTo(5);
        assertThat(app.getRemaining("all", "all")).isEqualTo(5);
    }

    @EveryAlgorithm
    default void stackedLimitsCountExactlyWithConcurrentThreads(Algorithm algorithm) throws Exception {
        List<LimiterTestApp> apps = List.of(
                getFixture().startInstance(algorithm, 2, "1h"), getFixture().startInstance(algorithm, 2, "1h"));
        apps.forEach(app -> app.defineLimit("all", algorithm, 1000, "1h"));
        int allowedCount = StoreFixture.countAllowedInParallel(400, i -> {
            LimiterTestApp app = apps.get(i % 2);
            return app.admitChecks(app.createCheck("all", "all"), app.createCheck("api", "user" + i / 20))
                            .findRejectedCheck()
                    == null;
        });
        assertThat(allowedCount).isEqualTo(40);
        assertThat(apps.get(0).getRemaining("all", "all")).isEqualTo(960);
    }

    @EveryAlgorithm
    default void rejectionReportsLongestRetryAfterOfStackedLimits(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1m").defineLimit("hourly", algorithm, 1, "1h");
        app.admitChecks(app.createCheck("api", "a"), app.createCheck("hourly", "a"));
        LimitCheck rejectedCheck = app.admitChecks(app.createCheck("api", "a"), app.createCheck("hourly", "a"))
                .findRejectedCheck();
        assertThat(rejectedCheck.getDecision().retryAfter()).hasHours(1);
    }

    @EveryAlgorithm
    default void permitIsRefundedOnlyOnce(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 3, "1m");
        LimitCheck check = app.admitChecks(app.createCheck("api", "a"));
        app.countAllowed("api", "a", 2);
        getFixture().advanceClockTo(1000);
        app.refundPermit(check);
        app.refundPermit(check);
        assertThat(check.getRemaining()).isOne();
        assertThat(app.countAllowed("api", "a", 3)).isOne();
    }

    @EveryAlgorithm
    default void permitsCanBeRefundedInAnyOrder(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 4, "1m");
        List<LimitCheck> admittedChecks = Stream.generate(() -> app.admitChecks(app.createCheck("api", "a")))
                .limit(4)
                .toList();
        getFixture().advanceClockTo(1000);
        IntStream.of(2, 3, 0, 1).forEach(i -> app.refundPermit(admittedChecks.get(i)));
        assertThat(app.getRemaining("api", "a")).isEqualTo(4);
    }

    @EveryAlgorithm
    default void refundAfterWindowExpiryAddsNoPermits(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        LimitCheck check = app.admitChecks(app.createCheck("api", "a"));
        getFixture().advanceClockTo(61_000);
        app.countAllowed("api", "a", 2);
        app.refundPermit(check);
        assertThat(app.getRemaining("api", "a")).isZero();
    }

    @EveryAlgorithm
    default void refundAfterResetIsDiscardedAndLeavesRemainingUnchanged(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        LimiterTestApp otherApp = getFixture().startInstance(algorithm, 2, "1m");
        LimitCheck check = app.admitChecks(app.createCheck("api", "a"));
        otherApp.limiter().reset("api", "a");
        otherApp.countAllowed("api", "a", 2);
        app.refundPermit(check);
        assertThat(check.getRemaining()).isOne();
        assertThat(app.getRemaining("api", "a")).isZero();
    }

    @Test
    default void secondRefundExcludesPermitsThatWereAlreadyRefilled() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 10, "10s");
        LimitCheck firstCheck = app.admitChecks(app.createCheck("api", "a").withCostAndMaxWait(5, 0));
        LimitCheck secondCheck = app.admitChecks(app.createCheck("api", "a").withCostAndMaxWait(5, 0));
        app.refundPermit(firstCheck);
        getFixture().advanceClockTo(4000);
        assertThat(app.countAllowed("api", "a", 20)).isEqualTo(9);
        app.refundPermit(secondCheck);
        assertThat(app.countAllowed("api", "a", 20)).isOne();
    }
}
