package io.ratelimit.sample;

import org.jspecify.annotations.Nullable;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

/**
 * Demonstrates an outbound limit without an annotation. The {@code rates-provider} limit in {@code application.yml}
 * applies to every request that {@code providerClient} sends to the provider's host.
 */
@RestController
final class RatesController {
    private final RestClient providerClient;

    RatesController(RestClient.Builder clientBuilder, FakeRatesProvider provider) {
        this.providerClient = clientBuilder.baseUrl(provider.getUrl()).build();
    }

    /**
     * Returns the exchange rate from the provider. If the wait for a permit would exceed {@code max-wait}, the status
     * is 503 rather than 429, because the exhausted quota belongs to this service and not to the client.
     */
    @GetMapping("/rates")
    @Nullable
    String getRate() {
        return providerClient.get().uri("/v1/rates").retrieve().body(String.class);
    }
}
