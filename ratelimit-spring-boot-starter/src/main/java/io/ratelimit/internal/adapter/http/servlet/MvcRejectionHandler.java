package io.ratelimit.internal.adapter.http.servlet;

import static java.util.Objects.requireNonNull;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.response.ErrorPageResolver;
import io.ratelimit.internal.adapter.http.response.ExceptionHandlerLookup;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import io.ratelimit.internal.platform.boot.BootErrorViews;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.http.MediaType;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.cors.CorsConfigurationSource;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.HandlerExceptionResolver;
import org.springframework.web.servlet.HandlerExecutionChain;
import org.springframework.web.servlet.HandlerInterceptor;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.View;
import org.springframework.web.servlet.ViewResolver;
import org.springframework.web.util.ServletRequestPathUtils;

/**
 * A rejection handler that also applies Spring MVC's CORS configuration and exception handlers. It is ordered before
 * all other exception resolvers, so that a catch-all handler cannot turn a rejection into a 500 response.
 */
public final class MvcRejectionHandler extends ServletRejectionHandler implements HandlerExceptionResolver, Ordered {

    private static final Logger log = LoggerFactory.getLogger(MvcRejectionHandler.class);

    private final WebSupport webSupport;
    private final ApplicationContext context;
    private final ExceptionHandlerLookup exceptionHandlerLookup;
    private final ErrorPageResolver errorPageResolver;
    private final Supplier<List<HandlerMapping>> handlerMappings;

    public MvcRejectionHandler(
            WebSupport webSupport,
            Function<HttpServletRequest, List<? extends Filter>> corsFilters,
            ApplicationContext context) {
        super(corsFilters);
        this.webSupport = webSupport;
        this.context = context;
        this.exceptionHandlerLookup = new ExceptionHandlerLookup(context);
        this.errorPageResolver = new ErrorPageResolver(context);
        this.handlerMappings = SingletonSupplier.of(() ->
                context.getBeanProvider(HandlerMapping.class).orderedStream().toList());
    }

    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    @Override
    public @Nullable ModelAndView resolveException(
            HttpServletRequest request, HttpServletResponse response, @Nullable Object handler, Exception failure) {
        RateLimitException exception = RateLimitExceptionFinder.findRateLimitException(failure);
        try {
            return exception == null
                    ? null
                    : handleRejection(ServletCall.of(webSupport, request, response), response, exception, handler);
        } catch (IOException e) {
            log.debug("The client disconnected before the rejection response was written", e);
            return new ModelAndView();
        }
    }

    private ModelAndView handleRejection(
            ServletCall call, HttpServletResponse response, RateLimitException exception, @Nullable Object handler)
            throws IOException {
        if (!prepareErrorResponse(call, response, exception)) {
            return new ModelAndView();
        }
        HandlerMethod exceptionHandler = exceptionHandlerLookup.findExceptionHandler(exception, handler);
        // A controller advice is passed to the resolver as the handler, so that its method takes precedence over every
        // catch-all exception handler.
        if (exceptionHandler != null
                && handler instanceof HandlerMethod handlerMethod
                && handlerMethod.getBeanType() == exceptionHandler.getBeanType()) {
            exceptionHandler = handlerMethod;
        }
        ModelAndView handlerResult = exceptionHandler == null
                ? null
                : context.getBean("handlerExceptionResolver", HandlerExceptionResolver.class)
                        .resolveException(call.getRequest(), response, exceptionHandler, exception);
        if (handlerResult != null) {
            return handlerResult;
        }
        HttpError error = HttpError.of(exception);
        if (!ErrorPageResolver.prefersHtml(call) || !tryRenderErrorPage(call, error, response)) {
            call.sendError(error, response);
        }
        return new ModelAndView();
    }

    /**
     * Renders the application's error page. Returns false if there is no page, or if rendering fails before the
     * response is committed. A rendering failure must not turn the rejection into a 500 response.
     */
    private boolean tryRenderErrorPage(ServletCall call, HttpError error, HttpServletResponse response) {
        Map<String, Object> model = call.buildErrorModel(error);
        try {
            ModelAndView resolvedView =
                    BootErrorViews.resolveErrorView(context, call.getRequest(), error.status(), model);
            ErrorPageResolver.Page page =
                    errorPageResolver.findPage(error.status()).orElse(null);
            if (resolvedView != null) {
                return renderView(resolvedView, call.getRequest(), response);
            }
            if (page != null && page.file() != null) {
                call.sendBody(MediaType.TEXT_HTML_VALUE, page.file().getContentAsByteArray(), response);
                return true;
            }
            return page != null && renderView(new ModelAndView(page.viewName(), model), call.getRequest(), response);
        } catch (Exception e) {
            log.debug("Failed to render the application's error page", e);
            if (!response.isCommitted()) {
                response.resetBuffer();
            }
            return response.isCommitted();
        }
    }

    @Override
    void writeRejectionOutsideHandler(ServletCall call, HttpServletResponse response, RateLimitException exception)
            throws IOException, ServletException {
        HttpServletRequest request = call.getRequest();
        HandlerExecutionChain handlerChain = findHandlerChain(request);
        try {
            for (HandlerInterceptor interceptor :
                    handlerChain == null ? List.<HandlerInterceptor>of() : handlerChain.getInterceptorList()) {
                if (interceptor instanceof CorsConfigurationSource && isMissingCorsHeaders(call, response)) {
                    interceptor.preHandle(
                            request, response, requireNonNull(handlerChain).getHandler());
                }
            }
            // As in Spring MVC, an exception handler is not restricted to the media types that the handler produces.
            request.removeAttribute(HandlerMapping.PRODUCIBLE_MEDIA_TYPES_ATTRIBUTE);
            request.setAttribute(DispatcherServlet.WEB_APPLICATION_CONTEXT_ATTRIBUTE, context);
            renderView(
                    handleRejection(call, response, exception, handlerChain == null ? null : handlerChain.getHandler()),
                    request,
                    response);
        } catch (IOException | RuntimeException e) {
            throw e;
        } catch (Exception e) {
            throw new ServletException(e);
        }
    }

    /**
     * Returns the handler chain that would have served {@code request}, or null if no handler matches, for example
     * because the HTTP method is not supported.
     */
    private @Nullable HandlerExecutionChain findHandlerChain(HttpServletRequest request) {
        try {
            ServletRequestPathUtils.parseAndCache(request);
            for (HandlerMapping mapping : handlerMappings.get()) {
                HandlerExecutionChain chain = mapping.getHandler(request);
                if (chain != null) {
                    return chain;
                }
            }
        } catch (Exception e) {
            log.trace("Handler lookup failed for the rejected request", e);
        }
        return null;
    }

    /** Renders the view of {@code modelAndView}. Returns false if no view can be resolved. */
    private boolean renderView(ModelAndView modelAndView, HttpServletRequest request, HttpServletResponse response)
            throws Exception {
        View view = modelAndView.getView();
        String viewName = modelAndView.getViewName();
        for (ViewResolver resolver : viewName == null
                ? List.<ViewResolver>of()
                : context.getBeanProvider(ViewResolver.class).orderedStream().toList()) {
            view = view != null ? view : resolver.resolveViewName(requireNonNull(viewName), request.getLocale());
        }
        if (view != null) {
            view.render(modelAndView.getModel(), request, response);
        }
        return view != null;
    }
}
