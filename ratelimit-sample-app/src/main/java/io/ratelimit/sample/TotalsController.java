package io.ratelimit.sample;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/**
 * Demonstrates a path limit without an annotation. The {@code api-quota} limit in {@code application.yml} applies to
 * the paths under {@code /api}.
 */
@RestController
final class TotalsController {

    /** The totals of this instance since startup. */
    record Totals(long chargedCents, long messagesSent) {}

    private final Gateway gateway;
    private final SmsSender sms;

    TotalsController(Gateway gateway, SmsSender sms) {
        this.gateway = gateway;
        this.sms = sms;
    }

    @GetMapping("/api/totals")
    Totals getTotals() {
        return new Totals(gateway.getChargedCents(), sms.getSentCount());
    }
}
