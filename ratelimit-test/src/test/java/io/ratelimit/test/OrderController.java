package io.ratelimit.test;

import io.ratelimit.annotation.RateLimited;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

@RestController
class OrderController {

    @GetMapping("/orders/{customer}")
    @RateLimited(key = "#customer", limit = 5, window = "1m")
    public String orders(@PathVariable String customer) {
        return customer;
    }

    @GetMapping("/api/stock")
    public String getInventory() {
        return "plenty";
    }
}
