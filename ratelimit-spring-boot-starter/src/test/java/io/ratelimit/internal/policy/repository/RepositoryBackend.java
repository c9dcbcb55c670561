package io.ratelimit.internal.policy.repository;

import io.ratelimit.Contexts;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** The repository of one test and the instances that use the repository. The instances share a manual clock. */
abstract class RepositoryBackend implements AutoCloseable {
    final ManualTicker clock = new ManualTicker(Contexts.START_TIME);
    private final List<PolicyTestInstance> instances = new ArrayList<>();

    abstract List<String> getProperties();

    /** Returns the repository for direct access. No instance polls the repository until the test starts an instance. */
    abstract Repository openRepository();

    abstract void deleteAllData();

    PolicyTestInstance startInstance(String... extraProperties) {
        PolicyTestInstance instance = new PolicyTestInstance(
                clock,
                Stream.concat(getProperties().stream(), Stream.of(extraProperties))
                        .toList());
        instances.add(instance);
        return instance;
    }

    void stopInstances() {
        instances.forEach(PolicyTestInstance::close);
        instances.clear();
    }

    @Override
    public void close() {
        stopInstances();
    }

    /** A backend whose data persists after its instances stop. */
    abstract static class SharedBackend extends RepositoryBackend {
        abstract void startOutage();

        abstract void endOutage();

        /** Stores an entry of a kind that is unknown to this release, at the next revision. */
        abstract void storeUnknownKind();
    }
}
