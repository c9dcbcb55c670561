package io.ratelimit.sample;

import io.ratelimit.annotation.RateLimited;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.stereotype.Component;

/** Demonstrates a limit on an outbound call. This class is a stub for a card gateway's client, and sends no request. */
@Component
class Gateway {

    private final AtomicLong chargedCents = new AtomicLong();

    /**
     * Charges a card. Outside a controller, a limit without a {@code key} has one global bucket. This limit allows 50
     * charges per second, and a burst of up to 100 after an idle period. No caller catches the rejection, so the HTTP
     * client receives status 429.
     */
    @RateLimited(name = "gateway", limit = 50, window = "1s", burst = 100)
    public UUID chargeCard(int cents) {
        chargedCents.addAndGet(cents);
        return UUID.randomUUID();
    }

    public long getChargedCents() {
        return chargedCents.get();
    }
}
