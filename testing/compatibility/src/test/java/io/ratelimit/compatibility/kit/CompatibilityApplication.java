package io.ratelimit.compatibility.kit;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.compatibility.CompatibilitySecurityConfiguration;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Import;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** The application that the compatibility tests of {@code ratelimit-test} run against. */
@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
@Import(CompatibilitySecurityConfiguration.class)
class CompatibilityApplication {
    @RestController
    static class OrdersController {
        @GetMapping("/orders/{customer}")
        @RateLimited(name = "orders", key = "#customer", limit = 5, window = "1m")
        String getOrders(@PathVariable String customer) {
            return customer;
        }
    }
}
