package io.ratelimit.internal.telemetry.health;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.sync.RepositoryStatus;
import io.ratelimit.internal.store.BucketStore;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Supplies the health indicator's details about the bucket store and the policy repository. */
public record HealthDetails(BucketStore bucketStore, PolicyService policyService)
        implements Supplier<Map<String, Object>> {
    private record StoreDetails(String type, boolean degraded, int instances, long buckets) implements Json.Value {}

    private record RemoteStoreDetails(
            @Nullable String address,
            @Nullable String cause,
            long owed,
            boolean evicting,
            BucketStore.@Nullable DataLoss dataLoss)
            implements Json.Value {
        static RemoteStoreDetails of(BucketStore.RemoteStatus remoteStatus) {
            return new RemoteStoreDetails(
                    remoteStatus.address(),
                    remoteStatus.cause(),
                    remoteStatus.pendingBucketCount(),
                    remoteStatus.evicting(),
                    remoteStatus.dataLoss());
        }
    }

    private record RepositoryDetails(String type, boolean degraded, long revision, int policies)
            implements Json.Value {}

    @Override
    public Map<String, Object> get() {
        BucketStore.Status storeStatus = bucketStore.getStatus();
        RepositoryStatus repositoryStatus = policyService.getStatus();
        Map<String, Object> details = new LinkedHashMap<>();
        details.put(
                "store",
                Json.merge(
                        new StoreDetails(
                                storeStatus.type(),
                                storeStatus.degraded(),
                                storeStatus.instanceCount(),
                                storeStatus.bucketCount()),
                        storeStatus.remote() == null ? Map.of() : RemoteStoreDetails.of(storeStatus.remote())));
        details.put(
                "repository",
                Json.merge(new RepositoryDetails(
                        repositoryStatus.type(),
                        !repositoryStatus.reachable(),
                        repositoryStatus.revision(),
                        repositoryStatus.policies())));
        return details;
    }
}
