package io.ratelimit.internal.adapter.outbound.client;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.adapter.outbound.OutboundExchange;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.util.List;
import org.springframework.http.StreamingHttpOutputMessage;
import org.springframework.http.client.AbstractClientHttpRequestFactoryWrapper;
import org.springframework.http.client.ClientHttpRequest;
import org.springframework.http.client.ClientHttpRequestFactory;
import org.springframework.http.client.ClientHttpRequestInitializer;
import org.springframework.http.client.ClientHttpRequestInterceptor;
import org.springframework.web.client.RestTemplate;

/**
 * Keeps the limits installed in a {@code RestTemplate}, whose request factory and interceptors the application can
 * replace at any time. The rate limit interceptor is added only if the template has other interceptors, for the reasons
 * that {@link RestClientBuilders} describes.
 */
@SuppressWarnings("removal") // RestTemplate is deprecated, but must be supported until Spring removes it.
final class RestTemplateInitializer implements ClientHttpRequestInitializer {
    private final RestTemplate template;
    private final HostLimits limits;
    private final BlockingInterceptor interceptor;

    private RestTemplateInitializer(RestTemplate template, HostLimits limits) {
        this.template = template;
        this.limits = limits;
        this.interceptor = new BlockingInterceptor(limits);
    }

    static void installLimits(RestTemplate template, HostLimits limits) {
        RestTemplateInitializer initializer = new RestTemplateInitializer(template, limits);
        initializer.wrapRequestFactory();
        if (!template.getInterceptors().isEmpty()) {
            template.getInterceptors().add(initializer.interceptor);
        }
        template.getClientHttpRequestInitializers().add(initializer);
    }

    /**
     * Reinstalls the limits if the application has replaced the request factory. The first request after a replacement
     * was created by the unwrapped factory, so this method admits that request, and its response is not recorded.
     */
    @Override
    public void initialize(ClientHttpRequest request) {
        boolean bypassesLimitedFactory = wrapRequestFactory()
                || (request instanceof StreamingHttpOutputMessage && !LimitedRequestFactory.isLimitedRequest(request));
        if (!ensureInterceptor() && bypassesLimitedFactory) {
            OutboundExchange exchange =
                    limits.createExchange(SpringTransport.toOutboundRequest(request), limits::getInboundCall);
            if (exchange != null) {
                exchange.beginAttempt();
                exchange.recordCancellation();
            }
        }
    }

    /**
     * Adds {@link #interceptor} if the template has only other interceptors. Returns false if the template has no
     * interceptors. The change also applies to the current request, which reads the list only when it is sent.
     */
    private synchronized boolean ensureInterceptor() {
        List<ClientHttpRequestInterceptor> interceptors = template.getInterceptors();
        if (!interceptors.isEmpty() && !interceptors.contains(interceptor)) {
            interceptors.addFirst(interceptor);
        }
        return !interceptors.isEmpty();
    }

    /**
     * Wraps the template's request factory in a {@link LimitedRequestFactory}. Returns false if the factory was already
     * wrapped.
     */
    private synchronized boolean wrapRequestFactory() {
        ClientHttpRequestFactory factory = requireNonNull(SpringInternals.getField(template, "requestFactory"));
        ClientHttpRequestFactory innermostFactory = factory;
        while (innermostFactory instanceof AbstractClientHttpRequestFactoryWrapper wrapper) {
            innermostFactory = wrapper.getDelegate();
        }
        if (innermostFactory instanceof LimitedRequestFactory) {
            return false;
        }
        template.setRequestFactory(new LimitedRequestFactory(factory, limits));
        return true;
    }
}
