package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.Mockito.when;

import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.webmvc.test.autoconfigure.WebMvcTest;
import org.springframework.test.context.bean.override.mockito.MockitoBean;
import org.springframework.test.web.servlet.assertj.MockMvcTester;

@WebMvcTest(properties = {"ratelimit.limits.api.tier=@plans.of(ip)", "ratelimit.limits.api.tiers.pro=50"})
@AutoConfigureRateLimits
class MockedBeanTest {

    public interface Plans {
        String of(String caller);
    }

    @MockitoBean(name = "plans")
    private Plans plans;

    @Test
    void expressionResolvesMockedBean(@Autowired MockMvcTester mvc, @Autowired RateLimitTester tester) {
        when(plans.of("127.0.0.1")).thenReturn("pro");
        tester.exhaust("api", "secret");

        assertThat(mvc.get().uri("/api/stock")).hasHeader("X-RateLimit-Limit", "50");
        assertThat(mvc.get().uri("/api/stock").header("X-Api-Key", "secret")).hasStatus(429);
    }
}
