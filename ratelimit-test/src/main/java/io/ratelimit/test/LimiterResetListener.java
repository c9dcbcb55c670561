package io.ratelimit.test;

import org.springframework.test.context.TestContext;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.TestExecutionListener;

/**
 * Resets the limiter before each test. It also clears the limiter's state after each test, so that the last test leaves
 * no buckets in a shared store.
 */
final class LimiterResetListener implements TestExecutionListener {

    @Override
    public void beforeTestMethod(TestContext testContext) {
        if (isAnnotated(testContext)) {
            testContext.getApplicationContext().getBean(RateLimitTester.class).resetStateAndClock();
        }
    }

    @Override
    public void afterTestMethod(TestContext testContext) {
        if (isAnnotated(testContext) && testContext.hasApplicationContext()) {
            testContext.getApplicationContext().getBean(RateLimitTester.class).clearState();
        }
    }

    private static boolean isAnnotated(TestContext testContext) {
        return TestContextAnnotationUtils.hasAnnotation(testContext.getTestClass(), AutoConfigureRateLimits.class);
    }
}
