package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.HostLimits;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URI;
import org.springframework.http.HttpMethod;
import org.springframework.http.StreamingHttpOutputMessage;
import org.springframework.http.client.ClientHttpRequest;
import org.springframework.http.client.ClientHttpRequestFactory;
import org.springframework.http.client.ClientHttpResponse;
import org.springframework.http.client.support.HttpRequestWrapper;

/**
 * A request factory that applies the limits after all interceptors of the client have run. Unlike an interceptor, this
 * factory does not make Spring buffer the request body.
 */
record LimitedRequestFactory(ClientHttpRequestFactory delegate, HostLimits limits) implements ClientHttpRequestFactory {
    static boolean isLimitedRequest(ClientHttpRequest request) {
        return request instanceof LimitedRequest;
    }

    @Override
    public ClientHttpRequest createRequest(URI uri, HttpMethod method) throws IOException {
        ClientHttpRequest request = delegate.createRequest(uri, method);
        return request instanceof StreamingHttpOutputMessage
                ? new StreamingRequest(request, uri, limits)
                : new LimitedRequest(request, uri, limits);
    }

    private static class LimitedRequest extends HttpRequestWrapper implements ClientHttpRequest {
        final ClientHttpRequest delegate;
        private final URI uri;
        private final HostLimits limits;

        LimitedRequest(ClientHttpRequest delegate, URI uri, HostLimits limits) {
            super(delegate);
            this.uri = uri;
            this.delegate = delegate;
            this.limits = limits;
        }

        /**
         * Returns the original URI. The HTTP library may normalize the URI of {@code delegate}, which would then differ
         * from the URI that an interceptor received.
         */
        @Override
        public URI getURI() {
            return uri;
        }

        @Override
        public OutputStream getBody() throws IOException {
            return delegate.getBody();
        }

        @Override
        public ClientHttpResponse execute() throws IOException {

            return new SpringTransport(this) {
                @Override
                protected ClientHttpResponse sendSpringRequest() throws IOException {
                    return delegate.execute();
                }
            }.executeWithLimits(limits);
        }
    }

    private static final class StreamingRequest extends LimitedRequest implements StreamingHttpOutputMessage {
        StreamingRequest(ClientHttpRequest delegate, URI uri, HostLimits limits) {
            super(delegate, uri, limits);
        }

        @Override
        public void setBody(Body body) {
            ((StreamingHttpOutputMessage) delegate).setBody(body);
        }
    }
}
