package io.ratelimit.internal.adapter.openapi;

import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.swagger.v3.oas.models.OpenAPI;
import io.swagger.v3.oas.models.Operation;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springdoc.core.customizers.GlobalOpenApiCustomizer;
import org.springdoc.core.customizers.GlobalOperationCustomizer;
import org.springdoc.core.customizers.OpenApiBuilderCustomizer;
import org.springdoc.core.customizers.OpenApiLocaleCustomizer;
import org.springdoc.core.service.OpenAPIService;
import org.springframework.http.server.PathContainer;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.method.HandlerMethod;

/** Adds each operation's limits to the OpenAPI document, and invalidates springdoc's cache when a limit changes. */
public final class RateLimitOpenApiCustomizer
        implements GlobalOperationCustomizer,
                GlobalOpenApiCustomizer,
                OpenApiBuilderCustomizer,
                OpenApiLocaleCustomizer {
    /** Clients choose the locale, so the number of tracked locales must be bounded. */
    private static final int MAX_LOCALES = 100;

    private final LimitedMethodRegistry limitedMethods;
    private final PathLimits pathLimits;
    private final OperationLimitWriter limitWriter;
    private final Set<OpenAPIService> openApiServices = ConcurrentHashMap.newKeySet();
    private final Set<Locale> locales = ConcurrentHashMap.newKeySet();

    public RateLimitOpenApiCustomizer(LimitedMethodRegistry limitedMethods, WebSupport webSupport) {
        this.limitedMethods = limitedMethods;
        this.pathLimits = webSupport.pathLimits();
        this.limitWriter = new OperationLimitWriter(webSupport);
    }

    @Override
    public Operation customize(Operation operation, HandlerMethod handler) {
        RequestMapping mapping = handler.getMethodAnnotation(RequestMapping.class);
        // If a handler has several HTTP methods, springdoc does not report which method this operation describes.
        String httpMethod = mapping != null && mapping.method().length == 1 ? mapping.method()[0].name() : null;
        limitedMethods
                .getBindings(handler.getBeanType(), handler.getMethod())
                .forEach(binding -> limitWriter.addLimit(binding, httpMethod, operation));
        return operation;
    }

    @Override
    public void customise(OpenAPI document) {
        if (document.getPaths() != null) {
            document.getPaths()
                    .forEach((pathTemplate, pathItem) -> pathItem.readOperationsMap()
                            .forEach((httpMethod, operation) -> pathLimits
                                    .findMatchingRoutes(
                                            PathContainer.parsePath(pathTemplate.replace("%", "%25")),
                                            httpMethod.name())
                                    .forEach(route ->
                                            limitWriter.addLimit(route.binding(), httpMethod.name(), operation))));
        }
    }

    @Override
    public void customise(OpenAPIService openApiService) {
        openApiServices.add(openApiService);
    }

    @Override
    public void customise(OpenAPI document, Locale locale) {
        if (locales.size() < MAX_LOCALES) {
            locales.add(locale);
        }
    }

    public void invalidateCachedDocuments() {
        openApiServices.forEach(
                openApiService -> locales.forEach(locale -> openApiService.setCachedOpenAPI(null, locale)));
    }
}
