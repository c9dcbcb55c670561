package io.ratelimit.internal.adapter.http.response;

import io.ratelimit.internal.caller.CallContext;
import java.util.Comparator;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.autoconfigure.template.TemplateAvailabilityProviders;
import org.springframework.boot.autoconfigure.web.WebProperties;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.ApplicationContext;
import org.springframework.core.io.Resource;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.InvalidMediaTypeException;
import org.springframework.http.MediaType;
import org.springframework.util.ClassUtils;

/**
 * Finds the application's error page for an HTTP status, in the locations that Spring Boot searches. Spring Boot's
 * whitelabel page is excluded.
 */
public final class ErrorPageResolver {
    /** An error page: the static {@code file}, or the view {@code viewName} if {@code file} is null. */
    public record Page(String viewName, @Nullable Resource file) {}

    private final ApplicationContext context;
    private final Map<HttpStatus, Optional<Page>> pageCache = new ConcurrentHashMap<>();

    public ErrorPageResolver(ApplicationContext context) {
        this.context = context;
    }

    /** Returns true if the {@code Accept} header lists {@code text/html} and does not prefer a JSON type. */
    public static boolean prefersHtml(CallContext call) {
        String acceptHeader = call.getHeader(HttpHeaders.ACCEPT);
        try {
            return acceptHeader != null
                    && acceptHeader.contains("html")
                    && MediaType.parseMediaTypes(acceptHeader).stream()
                            .filter(mediaType -> mediaType.getQualityValue() > 0)
                            .filter(mediaType -> mediaType.equalsTypeAndSubtype(MediaType.TEXT_HTML)
                                    || mediaType.getSubtype().endsWith("json"))
                            .max(Comparator.comparingDouble(MediaType::getQualityValue))
                            .filter(MediaType.TEXT_HTML::equalsTypeAndSubtype)
                            .isPresent();
        } catch (InvalidMediaTypeException e) {
            return false;
        }
    }

    public Optional<Page> findPage(HttpStatus status) {
        return pageCache.computeIfAbsent(
                status,
                missingStatus -> Stream.of(
                                "error/" + status.value(),
                                "error/" + status.value() / 100 + "xx",
                                "error/error",
                                "error")
                        .flatMap(this::findPagesByName)
                        .findFirst());
    }

    private Stream<Page> findPagesByName(String viewName) {
        if (new TemplateAvailabilityProviders(context).getProvider(viewName, context) != null
                || isApplicationView(viewName)) {
            return Stream.of(new Page(viewName, null));
        }
        WebProperties.Resources resources = Binder.get(context.getEnvironment())
                .bindOrCreate("spring.web.resources", WebProperties.Resources.class);
        return Stream.of(resources.getStaticLocations())
                .map(location -> context.getResource(location + viewName + ".html"))
                .filter(Resource::exists)
                .map(file -> new Page(viewName, file));
    }

    private boolean isApplicationView(String viewName) {
        Class<?> beanType = context.containsBean(viewName) ? context.getType(viewName) : null;
        return beanType != null
                && !beanType.getName().startsWith("org.springframework.boot.")
                && ClassUtils.getAllInterfacesForClassAsSet(beanType).stream()
                        .anyMatch(interfaceType -> interfaceType.getSimpleName().equals("View"));
    }
}
