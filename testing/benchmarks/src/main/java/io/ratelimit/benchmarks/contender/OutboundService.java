package io.ratelimit.benchmarks.contender;

import io.ratelimit.RateLimitInterceptor;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpMethod;
import org.springframework.http.HttpRequest;
import org.springframework.http.HttpStatus;
import org.springframework.http.client.ClientHttpResponse;

/** Invokes {@link RateLimitInterceptor} as an HTTP client would. The response is a stub, so no connection is opened. */
final class OutboundService implements BenchmarkService {
    private record StubRequest(
            HttpMethod getMethod, URI getURI, HttpHeaders getHeaders, Map<String, Object> getAttributes)
            implements HttpRequest {}

    private record StubResponse(
            HttpStatus getStatusCode, String getStatusText, HttpHeaders getHeaders, InputStream getBody)
            implements ClientHttpResponse {
        @Override
        public void close() {}
    }

    private static final byte[] NO_BODY = {};
    private static final StubResponse OK_RESPONSE =
            new StubResponse(HttpStatus.OK, "OK", new HttpHeaders(), InputStream.nullInputStream());

    private final RateLimitInterceptor interceptor;
    private final URI url;

    OutboundService(RateLimitInterceptor interceptor, boolean useUnlimitedHost) {
        this.interceptor = interceptor;
        this.url =
                URI.create(useUnlimitedHost ? "https://api.elsewhere.example/v1" : "https://api.provider.example/v1");
    }

    @Override
    public boolean call(String customer) {
        try {
            StubRequest request = new StubRequest(HttpMethod.GET, url, HttpHeaders.EMPTY, new HashMap<>());
            return interceptor
                    .intercept(request, NO_BODY, (sentRequest, body) -> OK_RESPONSE)
                    .getStatusCode()
                    .is2xxSuccessful();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
