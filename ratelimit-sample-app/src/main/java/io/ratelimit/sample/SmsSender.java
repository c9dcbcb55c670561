package io.ratelimit.sample;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.stereotype.Component;

/**
 * Demonstrates how to stay within a provider's strict limit. This class is a stub for an SMS provider's client: it
 * counts messages, and sends no request.
 */
@Component
class SmsSender {

    private final AtomicLong sentCount = new AtomicLong();

    /**
     * Sends a message. Only a sliding window guarantees at most 100 calls in any one second, and on Redis the guarantee
     * applies across all instances. A call waits up to 500 ms for a permit, and is rejected immediately if the wait
     * would be longer.
     */
    @RateLimited(name = "sms", limit = 100, window = "1s", algorithm = Algorithm.SLIDING_WINDOW, maxWait = "500ms")
    public void send(String phone, String text) {
        sentCount.incrementAndGet();
    }

    public long getSentCount() {
        return sentCount.get();
    }
}
