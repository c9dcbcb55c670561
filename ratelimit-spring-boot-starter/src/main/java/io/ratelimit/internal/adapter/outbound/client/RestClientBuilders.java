package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.HostLimits;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.io.IOException;
import java.util.List;
import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.http.HttpRequest;
import org.springframework.http.client.ClientHttpRequestExecution;
import org.springframework.http.client.ClientHttpRequestFactory;
import org.springframework.http.client.ClientHttpRequestInterceptor;
import org.springframework.http.client.ClientHttpResponse;
import org.springframework.web.client.RestClient;

/**
 * Installs the limits in a {@code RestClient.Builder}, in two steps.
 *
 * <p>First, the builder customizer adds an interceptor, because the application can still replace the request factory.
 * Second, when the client is built, its final request factory is wrapped, and the interceptor is removed so that
 * request bodies are streamed instead of buffered.
 *
 * <p>A client that has other interceptors buffers request bodies anyway, so it keeps the rate limit interceptor. That
 * interceptor reads the host before a load balancer replaces it, and releases the permits of a response that another
 * interceptor discards. The factory wrapper still counts the retries that the other interceptors make.
 */
public final class RestClientBuilders {
    private RestClientBuilders() {}

    /** Distinguishes the customizer's interceptor from the bean that an application adds itself. */
    private record PendingInterceptor(HostLimits limits) implements ClientHttpRequestInterceptor {
        @Override
        public ClientHttpResponse intercept(HttpRequest request, byte[] body, ClientHttpRequestExecution execution)
                throws IOException {
            return new BlockingInterceptor(limits).intercept(request, body, execution);
        }
    }

    static void addInterceptor(RestClient.Builder builder, HostLimits limits) {
        builder.requestInterceptor(new PendingInterceptor(limits));
    }

    /**
     * Wraps the request factory of {@code builder} in a {@link LimitedRequestFactory}. Does nothing unless
     * {@code builder} has the interceptor that {@link #addInterceptor} adds.
     */
    public static void wrapRequestFactory(RestClient.Builder builder) {
        if (SpringInternals.findField(builder, "requestFactory", "request bodies are buffered")
                        instanceof ClientHttpRequestFactory factory
                && SpringInternals.findField(builder, "interceptors", "request bodies are buffered")
                        instanceof List<?> interceptors) {
            interceptors.stream()
                    .filter(PendingInterceptor.class::isInstance)
                    .map(PendingInterceptor.class::cast)
                    .findFirst()
                    .ifPresent(pendingInterceptor -> {
                        builder.requestFactory(new LimitedRequestFactory(factory, pendingInterceptor.limits()));
                        if (interceptors.size() == 1) {
                            SpringInternals.clearInterceptors(builder);
                        }
                    });
        }
    }

    /** Returns a builder that calls {@link #wrapRequestFactory} for each client that it builds. */
    public static RestClient.Builder interceptBuild(RestClient.Builder builder) {
        if (builder instanceof Advised) {
            return builder;
        }
        return createProxy(RestClient.Builder.class, builder, invocation -> switch (invocation
                .getMethod()
                .getName()) {
            case "build" -> buildClient(builder.clone());
            case "clone" -> interceptBuild(builder.clone());
            default -> invocation.proceed();
        });
    }

    private static RestClient buildClient(RestClient.Builder originalBuilder) {
        RestClient.Builder wrappedBuilder = originalBuilder.clone();
        wrapRequestFactory(wrappedBuilder);
        // The application may replace the request factory in the builder that mutate() returns.
        return createProxy(
                RestClient.class,
                wrappedBuilder.build(),
                invocation -> invocation.getMethod().getName().equals("mutate")
                        ? interceptBuild(originalBuilder.clone())
                        : invocation.proceed());
    }

    /**
     * Creates a proxy for {@code target}. If a method returns the target itself, Spring returns the proxy instead, so
     * chained builder calls are intercepted too.
     */
    private static <T> T createProxy(Class<T> type, T target, MethodInterceptor interceptor) {
        ProxyFactory factory = new ProxyFactory(type, interceptor);
        factory.setTarget(target);
        return type.cast(factory.getProxy(type.getClassLoader()));
    }
}
