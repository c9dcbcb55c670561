package io.ratelimit.internal.adapter.http.reactive;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.response.ErrorPageResolver;
import io.ratelimit.internal.adapter.http.response.ExceptionHandlerLookup;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.context.ApplicationContext;
import org.springframework.context.i18n.LocaleContextHolder;
import org.springframework.core.MethodParameter;
import org.springframework.core.io.Resource;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpHeaders;
import org.springframework.http.MediaType;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.BindingContext;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.reactive.HandlerResultHandler;
import org.springframework.web.reactive.result.method.HandlerMethodArgumentResolver;
import org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.reactive.result.view.ViewResolver;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Writes the response to a rejected request, using the application's CORS configuration and exception handlers. */
public final class ReactiveRejectionHandler {
    private static final String EXCEPTION_ATTRIBUTE = ReactiveRejectionHandler.class.getName();

    private final ApplicationContext context;
    private final Function<ServerWebExchange, Flux<WebFilter>> corsFilters;
    private final ExceptionHandlerLookup exceptionHandlerLookup;
    private final ErrorPageResolver errorPageResolver;
    private final Supplier<List<HandlerMapping>> handlerMappings;
    private final Supplier<List<HandlerResultHandler>> resultHandlers;

    /** @param corsFilters returns the CORS filters that apply to an exchange */
    public ReactiveRejectionHandler(
            ApplicationContext context, Function<ServerWebExchange, Flux<WebFilter>> corsFilters) {
        this.context = context;
        this.corsFilters = corsFilters;
        this.exceptionHandlerLookup = new ExceptionHandlerLookup(context);
        this.errorPageResolver = new ErrorPageResolver(context);
        this.handlerMappings = SingletonSupplier.of(() ->
                context.getBeanProvider(HandlerMapping.class).orderedStream().toList());
        this.resultHandlers = SingletonSupplier.of(() -> context.getBeanProvider(HandlerResultHandler.class)
                .orderedStream()
                .toList());
    }

    Mono<Void> handleRejection(ReactiveCall call, RateLimitException exception) {
        return applyCorsAndResolveHandler(call).then(Mono.defer(() -> {
            ServerWebExchange exchange = call.getExchange();
            ServerHttpResponse response = exchange.getResponse();
            HttpError error = HttpError.of(exception);
            if (!response.setStatusCode(error.status())) {
                return Mono.empty();
            }
            response.getHeaders().clearContentHeaders();
            call.writeErrorHeaders(error);
            HandlerMethod exceptionHandler = exceptionHandlerLookup.findExceptionHandler(exception, call.getHandler());
            if (exceptionHandler != null) {
                return invokeExceptionHandler(exceptionHandler, exchange, exception)
                        .flatMap(result -> renderResult(exchange, result));
            }
            Optional<ErrorPageResolver.Page> page =
                    ErrorPageResolver.prefersHtml(call) ? errorPageResolver.findPage(error.status()) : Optional.empty();
            // A failure to render the error page must not turn the rejection into a 500 response.
            return page.isEmpty()
                    ? call.sendError(error)
                    : renderErrorPage(page.get(), call, error)
                            .onErrorResume(failure -> !response.isCommitted(), failure -> call.sendError(error));
        }));
    }

    private Mono<Void> renderErrorPage(ErrorPageResolver.Page page, ReactiveCall call, HttpError error) {
        Resource file = page.file();
        if (file != null) {
            return Mono.fromCallable(file::getContentAsByteArray)
                    .subscribeOn(Schedulers.boundedElastic())
                    .flatMap(html -> call.sendBody(MediaType.TEXT_HTML_VALUE, html));
        }
        ServerWebExchange exchange = call.getExchange();
        Locale locale = LocaleContextHolder.getLocale(exchange.getLocaleContext());
        return Flux.fromStream(() -> context.getBeanProvider(ViewResolver.class).orderedStream())
                .concatMap(resolver -> resolver.resolveViewName(page.viewName(), locale))
                .next()
                .single()
                .flatMap(view ->
                        view.render(call.buildErrorModel(error), new MediaType(MediaType.TEXT_HTML, UTF_8), exchange));
    }

    /**
     * Passes the {@code failure} of a resumed handler to the application's exception handlers, because WebFlux does not
     * observe that failure. Rate limit exceptions and unhandled failures are propagated.
     */
    Mono<HandlerResult> handleFailure(ServerWebExchange exchange, HandlerMethod handler, Throwable failure) {
        HandlerMethod exceptionHandler = RateLimitExceptionFinder.findRateLimitException(failure) == null
                ? exceptionHandlerLookup.findExceptionHandler(failure, handler)
                : null;
        return exceptionHandler == null
                ? Mono.error(failure)
                : invokeExceptionHandler(exceptionHandler, exchange, failure);
    }

    /**
     * Applies the CORS processing that the rejected request did not reach. This includes the handler lookup, because
     * handler mappings also apply CORS configuration.
     */
    private Mono<Void> applyCorsAndResolveHandler(ReactiveCall call) {
        if (call.getHandler() != null) {
            return Mono.empty();
        }
        ServerWebExchange exchange = call.getExchange();
        Flux<WebFilter> matchingCorsFilters =
                call.getHeader(HttpHeaders.ORIGIN) == null ? Flux.empty() : corsFilters.apply(exchange);
        // Spring Cloud Gateway's predicates may cache the body in an attribute, and the filter that releases the cached
        // body does not run for a rejected request.
        ServerWebExchange routingExchange =
                call.getHeader(HttpHeaders.ORIGIN) == null ? withoutBody(exchange) : exchange;
        Set<String> initialAttributeNames = Set.copyOf(exchange.getAttributes().keySet());
        return matchingCorsFilters
                .concatMap(filter -> filter.filter(exchange, nextExchange -> Mono.empty()))
                .thenMany(Flux.fromIterable(handlerMappings.get()))
                .concatMap(mapping -> mapping.getHandler(routingExchange))
                .next()
                .onErrorComplete()
                .doFinally(signal -> exchange.getAttributes().forEach((name, value) -> {
                    if (!initialAttributeNames.contains(name) && value instanceof DataBuffer buffer) {
                        exchange.getAttributes().remove(name);
                        DataBufferUtils.release(buffer);
                    }
                }))
                .then();
    }

    private static ServerWebExchange withoutBody(ServerWebExchange exchange) {
        return exchange.mutate()
                .request(new ServerHttpRequestDecorator(exchange.getRequest()) {
                    @Override
                    public Flux<DataBuffer> getBody() {
                        return Flux.empty();
                    }
                })
                .build();
    }

    /**
     * Invokes {@code exceptionHandler} as if it were a request handler, because WebFlux has no API to invoke a specific
     * exception handler.
     */
    private Mono<HandlerResult> invokeExceptionHandler(
            HandlerMethod exceptionHandler, ServerWebExchange exchange, Throwable exception) {
        exchange.getAttributes().remove(HandlerMapping.PRODUCIBLE_MEDIA_TYPES_ATTRIBUTE);
        exchange.getAttributes().put(EXCEPTION_ATTRIBUTE, exception);
        return context.getBean("requestMappingHandlerAdapter", RequestMappingHandlerAdapter.class)
                .handle(exchange, exceptionHandler);
    }

    private Mono<Void> renderResult(ServerWebExchange exchange, HandlerResult result) {
        return resultHandlers.get().stream()
                .filter(handler -> handler.supports(result))
                .findFirst()
                .orElseThrow()
                .handleResult(exchange, result);
    }

    /**
     * Resolves the {@link Throwable} and {@link HandlerMethod} parameters of an exception handler that is invoked as a
     * request handler.
     */
    static final class ExceptionArgumentResolver implements HandlerMethodArgumentResolver {
        @Override
        public boolean supportsParameter(MethodParameter parameter) {
            Class<?> parameterType = parameter.getParameterType();
            return parameter.hasMethodAnnotation(ExceptionHandler.class)
                    && (Throwable.class.isAssignableFrom(parameterType) || parameterType == HandlerMethod.class);
        }

        @Override
        public Mono<Object> resolveArgument(
                MethodParameter parameter, BindingContext bindingContext, ServerWebExchange exchange) {
            Stream<Throwable> causes = Stream.iterate(
                    exchange.<Throwable>getAttribute(EXCEPTION_ATTRIBUTE), Objects::nonNull, Throwable::getCause);
            return Mono.justOrEmpty(Stream.concat(
                            causes,
                            Stream.ofNullable(
                                    exchange.<Object>getAttribute(HandlerMapping.BEST_MATCHING_HANDLER_ATTRIBUTE)))
                    .filter(parameter.getParameterType()::isInstance)
                    .findFirst());
        }
    }
}
