package io.ratelimit.internal.adapter.login;

import io.ratelimit.internal.adapter.http.reactive.DataBuffers;
import io.ratelimit.internal.caller.CallContext;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.reactivestreams.Publisher;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.security.web.server.MatcherSecurityWebFilterChain;
import org.springframework.security.web.server.ui.LoginPageGeneratingWebFilter;
import org.springframework.security.web.server.util.matcher.ServerWebExchangeMatcher.MatchResult;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** Displays the lockout message and retry delay on Spring Security's generated login page on WebFlux. */
record ReactiveLoginPageFilter(WebFilter pageGeneratingFilter) implements WebFilter {
    /**
     * Returns a copy of the filter chain {@code bean} with its login page filter wrapped, or {@code bean} itself if the
     * chain does not generate a login page.
     */
    static Object installFilter(Object bean) {
        if (!(bean instanceof MatcherSecurityWebFilterChain chain)) {
            return bean;
        }
        List<WebFilter> filters = chain.getWebFilters().toStream().toList();
        return filters.stream().noneMatch(LoginPageGeneratingWebFilter.class::isInstance)
                ? bean
                : new MatcherSecurityWebFilterChain(
                        exchange -> chain.matches(exchange)
                                .flatMap(matches -> matches ? MatchResult.match() : MatchResult.notMatch()),
                        filters.stream()
                                .map(filter -> filter instanceof LoginPageGeneratingWebFilter
                                        ? new ReactiveLoginPageFilter(filter)
                                        : filter)
                                .toList());
    }

    /**
     * Stores the {@code rejection} of a form login in the session until the next attempt, as Spring Security does on a
     * servlet container.
     */
    static Mono<Void> storeRejectionInSession(
            ContextView context, CallContext inboundCall, @Nullable RuntimeException rejection) {
        ServerWebExchange exchange = context.getOrDefault(ServerWebExchange.class, null);
        if (exchange == null || !LoginRejections.isBrowserFormLogin(inboundCall)) {
            return Mono.empty();
        }
        return exchange.getSession()
                .doOnNext(session -> session.getAttributes()
                        .compute(
                                LoginRejections.SESSION_ATTRIBUTE,
                                (attributeName, previousValue) ->
                                        LoginRejections.findLockoutMessage(rejection) == null ? null : rejection))
                .onErrorComplete()
                .then();
    }

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        if (!exchange.getRequest().getQueryParams().containsKey("error")) {
            return pageGeneratingFilter.filter(exchange, chain);
        }
        return exchange.getSession().flatMap(session -> {
            String message =
                    LoginRejections.findLockoutMessage(session.getAttribute(LoginRejections.SESSION_ATTRIBUTE));
            return message == null
                    ? pageGeneratingFilter.filter(exchange, chain)
                    : pageGeneratingFilter.filter(
                            exchange.mutate()
                                    .response(withErrorMessage(message, exchange.getResponse()))
                                    .build(),
                            _ -> chain.filter(exchange));
        });
    }

    private static ServerHttpResponse withErrorMessage(String message, ServerHttpResponse response) {
        return new ServerHttpResponseDecorator(response) {
            @Override
            public Mono<Void> writeWith(Publisher<? extends DataBuffer> body) {
                return super.writeWith(DataBufferUtils.join(body)
                        .map(pageBuffer -> bufferFactory()
                                .wrap(LoginRejections.replaceErrorMessage(
                                        DataBuffers.readBytesAndRelease(pageBuffer), message))));
            }
        };
    }
}
