package io.ratelimit.test;

@AutoConfigureRateLimits
class InMemoryTesterTest extends TesterCases {}
