package io.ratelimit.test;

import io.ratelimit.annotation.RateLimited;
import org.springframework.stereotype.Service;

@Service
class ShopReportService {

    @RateLimited(name = "reports", key = "#customer", tier = "#plan", limit = 2, window = "3650d")
    public void runReport(String customer, String plan) {}

    @RateLimited(name = "sms", limit = 1, window = "1s", maxWait = "500ms")
    public void sendSms() {}
}
