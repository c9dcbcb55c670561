package io.ratelimit.internal.policy.sync;

public record RepositoryStatus(String type, boolean reachable, long revision, int policies) {}
