package io.ratelimit.test;

import org.springframework.boot.autoconfigure.SpringBootApplication;

/**
 * The application under test. A web slice test excludes {@link ShopReportService}, although {@code application.yml}
 * configures one of its limits.
 */
@SpringBootApplication
class ShopApplication {}
