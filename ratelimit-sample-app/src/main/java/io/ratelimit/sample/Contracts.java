package io.ratelimit.sample;

import java.time.LocalDate;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.stereotype.Component;

/** A stub for a database of customer contracts. The methods are public so that SpEL expressions can call them. */
@Component
class Contracts {

    private record Contract(long tokenLimit, LocalDate signedOn) {}

    private final Map<String, Contract> contractsByCustomer = Map.of(
            "acme", new Contract(5_000_000, LocalDate.of(2026, 1, 31)),
            "globex", new Contract(250_000, LocalDate.of(2026, 6, 15)));

    /**
     * Returns the monthly token limit of {@code customer}, or null if the customer has no contract. For null, the
     * configured {@code limit} applies.
     */
    public @Nullable Long tokens(String customer) {
        Contract contract = contractsByCustomer.get(customer);
        return contract == null ? null : contract.tokenLimit();
    }

    /** Returns the date that anchors the billing period of {@code customer}, or null to use the calendar month. */
    public @Nullable LocalDate billingDay(String customer) {
        Contract contract = contractsByCustomer.get(customer);
        return contract == null ? null : contract.signedOn();
    }
}
