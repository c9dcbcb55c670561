package io.ratelimit.sample;

import io.ratelimit.Permit;
import io.ratelimit.RateLimiter;
import io.ratelimit.Usage;
import io.ratelimit.annotation.RateLimited;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.mvc.method.annotation.StreamingResponseBody;

/** Provides metered access to a language model. {@code application.yml} configures the quotas of the three limits. */
@RestController
class AssistantController {

    private final FakeModel model;
    private final RateLimiter limiter;

    AssistantController(FakeModel model, RateLimiter limiter) {
        this.model = model;
        this.limiter = limiter;
    }

    /**
     * Streams the model's response to {@code prompt}. A real service must identify the customer by the authenticated
     * user, because any client can set the {@code X-Customer} header.
     */
    @PostMapping(path = "/generate", produces = MediaType.TEXT_PLAIN_VALUE)
    @RateLimited(name = "prompts")
    @RateLimited(name = "tokens")
    @RateLimited(name = "generations")
    public StreamingResponseBody generateText(
            @RequestHeader("X-Customer") String customer,
            @RequestParam String prompt,
            @RequestParam(defaultValue = "100") int maxTokens) {
        Permit tokenPermit = limiter.current("tokens");
        // If the client disconnects, streamResponse throws before settle is called, so the estimated cost stays
        // charged.
        return out -> tokenPermit.settle(model.streamResponse(prompt, maxTokens, out));
    }

    @GetMapping("/usage")
    public Usage getUsage(@RequestHeader("X-Customer") String customer) {
        return limiter.request("tokens", customer).usage();
    }
}
