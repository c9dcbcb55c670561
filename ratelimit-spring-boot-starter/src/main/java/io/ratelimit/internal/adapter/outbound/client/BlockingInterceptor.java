package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.internal.adapter.outbound.HostLimits;
import java.io.IOException;
import org.springframework.http.HttpRequest;
import org.springframework.http.client.ClientHttpRequestExecution;
import org.springframework.http.client.ClientHttpResponse;

/** An interceptor that applies the limits. Spring buffers the request bodies of a client that has any interceptor. */
public record BlockingInterceptor(HostLimits limits) implements RateLimitInterceptor {
    @Override
    public ClientHttpResponse intercept(HttpRequest request, byte[] body, ClientHttpRequestExecution execution)
            throws IOException {
        return new SpringTransport(request) {
            @Override
            protected ClientHttpResponse sendSpringRequest() throws IOException {
                return execution.execute(request, body);
            }
        }.executeWithLimits(limits);
    }
}
