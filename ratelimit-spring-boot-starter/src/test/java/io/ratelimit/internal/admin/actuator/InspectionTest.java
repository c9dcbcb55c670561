package io.ratelimit.internal.admin.actuator;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.InstanceOfAssertFactories.LIST;
import static org.assertj.core.api.InstanceOfAssertFactories.MAP;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.store.BucketStore;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

class InspectionTest {

    static class Search {
        @RateLimited(name = "search", key = "#customer", limit = 1, window = "1h")
        public void find(String customer) {}
    }

    private final ApplicationContextRunner runner = Contexts.createRunner(Search.class)
            .withPropertyValues(
                    "management.endpoints.web.exposure.include=ratelimits", "ratelimit.limits.search.limit=2");

    @Test
    void listsLimitsWithSourceOfEachAttribute() {
        runner.run(context -> {
            Contexts.countAllowedCalls(3, () -> context.getBean(Search.class).find("acme"));
            Map<String, Object> overview =
                    context.getBean(RateLimitsEndpoint.class).listLimits();

            assertThat(overview).containsEntry("store", "memory");
            assertThat(overview.get("limits"))
                    .asInstanceOf(LIST)
                    .singleElement(MAP)
                    .containsEntry("name", "search")
                    .containsEntry("limit", 2L)
                    .containsEntry("window", "1h")
                    .containsEntry("key", "#customer")
                    .containsEntry("appliesTo", List.of("InspectionTest.Search.find(String)"))
                    .containsEntry("allowed", 2L)
                    .containsEntry("rejected", 1L)
                    .extractingByKey("sources", MAP)
                    .containsEntry("limit", "ratelimit.limits.search.limit")
                    .containsEntry("window", "window in @RateLimited on InspectionTest.Search.find(String)");
        });
    }

    @Test
    void findsBucketByKeyOrIdWithoutConsumingPermits() {
        runner.run(context -> {
            RateLimitsEndpoint endpoint = context.getBean(RateLimitsEndpoint.class);
            context.getBean(Search.class).find("acme");
            String bucketId = context.getBean(LimitRegistry.class)
                    .computeBucketId("search", "acme")
                    .toString();

            for (var limitResponse : List.of(
                    endpoint.getLimit("search", "acme", null, null, null),
                    endpoint.getLimit("search", null, bucketId, null, null),
                    endpoint.getLimit("search", bucketId, null, null, null))) {
                assertThat(limitResponse.getBody())
                        .extractingByKey("bucket", MAP)
                        .containsEntry("found", true)
                        .containsEntry("bucketId", bucketId)
                        .containsEntry("remaining", 1L)
                        .containsEntry("resetTime", "2027-01-01T00:30:00Z");
            }
            assertThat(endpoint.getLimit("search", "other", null, null, null).getBody())
                    .extractingByKey("bucket", MAP)
                    .containsEntry("found", false);
            assertThat(context.getBean(BucketStore.class).getStatus().bucketCount())
                    .isEqualTo(1);
            assertThat(endpoint.getLimit("unknown", null, null, null, null).getStatus())
                    .isEqualTo(404);
            assertThat(endpoint.getLimit("search", null, "acme", null, null).getStatus())
                    .isEqualTo(400);
        });
    }

    @Test
    void mostRejectedBucketStaysRankedFirstAmongManyKeys() {
        runner.run(context -> {
            Search searchService = context.getBean(Search.class);
            for (int i = 0; i < 5000; i++) {
                String floodKey = "flood-" + i;
                Contexts.countAllowedCalls(3, () -> searchService.find(floodKey));
                Contexts.countAllowedCalls(i % 100 == 0 ? 10 : 0, () -> searchService.find("noisy"));
            }

            assertThat(context.getBean(RateLimitsEndpoint.class)
                            .getLimit("search", null, null, null, null)
                            .getBody()
                            .get("mostRefused"))
                    .asInstanceOf(LIST)
                    .hasSize(10)
                    .first(MAP)
                    .containsEntry(
                            "bucketId",
                            context.getBean(LimitRegistry.class)
                                    .computeBucketId("search", "noisy")
                                    .toString());
        });
    }
}
