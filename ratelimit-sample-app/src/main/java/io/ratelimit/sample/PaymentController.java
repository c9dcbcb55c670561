package io.ratelimit.sample;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.annotation.RateLimited;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** Demonstrates a per-customer limit. The class is not final, because Spring applies limits through a proxy. */
@RestController
class PaymentController {

    record Payment(UUID id, String customer, int cents, boolean receiptSent) {}

    private final Gateway gateway;
    private final SmsSender sms;

    PaymentController(Gateway gateway, SmsSender sms) {
        this.gateway = gateway;
        this.sms = sms;
    }

    /**
     * Creates a payment. The limit uses the default algorithm, a token bucket, which allows a burst of five payments
     * and then one payment every twelve seconds.
     *
     * <p>{@code key} refers to a method parameter. A real service would limit the authenticated customer with
     * {@code key = "user"}. {@code tier} gets the customer's plan from the {@link Plans} bean, and
     * {@code application.yml} configures the limit of each plan.
     */
    @PostMapping("/customers/{customer}/payments")
    @RateLimited(name = "payments", key = "#customer", tier = "@plans.of(#customer)", limit = 5, window = "1m")
    public Payment createPayment(
            @PathVariable String customer,
            @RequestParam int cents,
            @RequestParam(required = false) @Nullable String phone) {
        if (cents <= 0) {
            throw new ResponseStatusException(HttpStatus.BAD_REQUEST, "cents must be positive");
        }
        UUID id = gateway.chargeCard(cents);
        return new Payment(id, customer, cents, phone != null && sendReceipt(phone, id));
    }

    /**
     * Sends a receipt by SMS, and returns false if the SMS limit rejects the call. An uncaught rejection would result
     * in status 429, and the client would retry a payment that has already succeeded.
     */
    private boolean sendReceipt(String phone, UUID id) {
        try {
            sms.send(phone, "Payment " + id + " received.");
            return true;
        } catch (RateLimitExceededException e) {
            return false;
        }
    }
}
