package io.ratelimit.sample;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Component;

/** A stub for a billing system. It is queried on every payment, so a real implementation should cache its results. */
@Component
class Plans {

    private final Map<String, String> plansByCustomer =
            new ConcurrentHashMap<>(Map.of("acme", "pro", "globex", "plus"));

    /** Returns the plan of {@code customer}. The method is public so that a SpEL expression can call it. */
    public String of(String customer) {
        return plansByCustomer.getOrDefault(customer, "free");
    }

    void changePlan(String customer, String plan) {
        plansByCustomer.put(customer, plan);
    }
}
