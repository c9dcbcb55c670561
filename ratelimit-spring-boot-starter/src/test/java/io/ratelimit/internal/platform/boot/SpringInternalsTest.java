package io.ratelimit.internal.platform.boot;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

@ExtendWith(OutputCaptureExtension.class)
class SpringInternalsTest {
    @Test
    void missingPrivateFieldLogsWarningNamingDisabledFeature(CapturedOutput output) {
        Object objectWithoutFields = new Object();
        assertThat(SpringInternals.getRedisTopology(objectWithoutFields)).isNull();
        assertThat(SpringInternals.replaceHandlerScheduler(
                        objectWithoutFields, (originalScheduler, selectedScheduler) -> objectWithoutFields))
                .isFalse();
        SpringInternals.replaceExceptionResolvers(objectWithoutFields, Map.of(), advice -> advice);
        assertThat(output).contains("replica nodes are not followed", "must return a Mono", "catch-all");
    }
}
