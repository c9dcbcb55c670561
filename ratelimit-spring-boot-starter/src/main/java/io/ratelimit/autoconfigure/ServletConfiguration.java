package io.ratelimit.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.route.RoutingContext;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.adapter.http.servlet.ActuatorBodyAdvice;
import io.ratelimit.internal.adapter.http.servlet.MvcRejectionHandler;
import io.ratelimit.internal.adapter.http.servlet.RateLimitFilter;
import io.ratelimit.internal.adapter.http.servlet.ServletCall;
import io.ratelimit.internal.adapter.http.servlet.ServletRejectionHandler;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.config.Names;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.boot.web.servlet.RegistrationBean;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.filter.CorsFilter;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerMapping;
import org.springframework.web.util.pattern.PathPatternParser;

/** Registers the rate limit filters and the rejection handler for a servlet container. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
@Import(WebConfiguration.class)
final class ServletConfiguration {

    private static final String SECURITY_FILTER_BEAN = "springSecurityFilterChain";
    private static final String DISPATCHER_SERVLET_CLASS = "org.springframework.web.servlet.DispatcherServlet";

    @Bean("io.ratelimit.stack")
    WebConfiguration.WebStackSettings stack(ApplicationContext context) {
        boolean hasMvc = ClassUtils.isPresent(DISPATCHER_SERVLET_CLASS, context.getClassLoader());
        boolean isSecured = context.containsBean(SECURITY_FILTER_BEAN);
        return new WebConfiguration.WebStackSettings(
                "spring.mvc",
                new RoutingContext(
                        () -> hasMvc ? WithMvc.getPatternParser(context) : PathPatternParser.defaultInstance,
                        () -> hasMvc ? WithMvc.listPathPatterns(context) : List.of(),
                        WebConfiguration.buildBasePath(
                                context.getEnvironment(), "server.servlet.context-path", "spring.mvc.servlet.path"),
                        isSecured,
                        () -> isSecured ? WithSecurity.listFilters(context) : List.of()));
    }

    @Bean("io.ratelimit.requests")
    CallResolver.RequestLocator requests(WebSupport webSupport) {
        return () -> ServletCall.findCurrentCall(webSupport);
    }

    @Bean("io.ratelimit.filterBeforeAuthentication")
    FilterRegistrationBean<RateLimitFilter> filterBeforeAuthentication(
            WebSupport webSupport, ServletRejectionHandler rejectionHandler, Environment environment) {
        FilterRegistrationBean<RateLimitFilter> registration = createFilterRegistration(
                webSupport, Stage.BEFORE_AUTHENTICATION, rejectionHandler, getSecurityFilterOrder(environment) - 1L);
        registration.setDispatcherTypes(DispatcherType.REQUEST, DispatcherType.ASYNC, DispatcherType.ERROR);
        return registration;
    }

    @Bean("io.ratelimit.filterAfterAuthentication")
    FilterRegistrationBean<RateLimitFilter> filterAfterAuthentication(
            WebSupport webSupport, ServletRejectionHandler rejectionHandler, Environment environment) {
        FilterRegistrationBean<RateLimitFilter> registration = createFilterRegistration(
                webSupport, Stage.AFTER_AUTHENTICATION, rejectionHandler, getSecurityFilterOrder(environment) + 1L);
        // Without Spring Security, any application filter may authenticate the user, so this filter is matched after
        // them.
        registration.setMatchAfter(!webSupport.pathLimits().isSecurityEnabled());
        return registration;
    }

    private static FilterRegistrationBean<RateLimitFilter> createFilterRegistration(
            WebSupport webSupport, Stage stage, ServletRejectionHandler rejectionHandler, long order) {
        FilterRegistrationBean<RateLimitFilter> registration =
                new FilterRegistrationBean<>(new RateLimitFilter(webSupport, stage, rejectionHandler));
        registration.setName("ratelimit-" + Names.formatEnum(stage));
        registration.setOrder(Math.clamp(order, Integer.MIN_VALUE, Integer.MAX_VALUE));
        return registration;
    }

    private static int getSecurityFilterOrder(Environment environment) {
        return environment.getProperty("spring.security.filter.order", Integer.class, -100);
    }

    @Bean("io.ratelimit.rejectionHandler")
    @ConditionalOnMissingClass(DISPATCHER_SERVLET_CLASS)
    ServletRejectionHandler rejectionHandler(ApplicationContext context) {
        return new ServletRejectionHandler(createCorsFilterResolver(context));
    }

    /**
     * Creates a function that returns the CORS filters for a request: those of the security filter chain that matches
     * the request, followed by the application's CORS filter beans.
     */
    private static Function<HttpServletRequest, List<? extends Filter>> createCorsFilterResolver(
            ApplicationContext context) {
        Supplier<List<? extends Filter>> corsFilterBeans = SingletonSupplier.of(() -> Stream.<Filter>concat(
                        context.getBeanProvider(CorsFilter.class).stream(),
                        context.getBeanProvider(RegistrationBean.class).stream()
                                .map(bean -> bean instanceof FilterRegistrationBean<?> registration
                                        ? registration.getFilter()
                                        : null))
                .filter(CorsFilter.class::isInstance)
                .toList());
        return context.containsBean(SECURITY_FILTER_BEAN)
                ? WithSecurity.createCorsFilterResolver(context, corsFilterBeans)
                : request -> corsFilterBeans.get();
    }

    private static final class WithSecurity {
        static List<Filter> listFilters(ApplicationContext context) {
            return context.getBeanProvider(SecurityFilterChain.class).stream()
                    .flatMap(chain -> chain.getFilters().stream())
                    .toList();
        }

        static Function<HttpServletRequest, List<? extends Filter>> createCorsFilterResolver(
                ApplicationContext context, Supplier<List<? extends Filter>> corsFilterBeans) {
            Supplier<List<SecurityFilterChain>> chains =
                    SingletonSupplier.of(() -> context.getBeanProvider(SecurityFilterChain.class)
                            .orderedStream()
                            .toList());
            return request -> Stream.<Filter>concat(
                            chains.get().stream()
                                    .filter(chain -> chain.matches(request))
                                    .limit(1)
                                    .flatMap(chain -> chain.getFilters().stream())
                                    .filter(CorsFilter.class::isInstance),
                            corsFilterBeans.get().stream())
                    .toList();
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = DISPATCHER_SERVLET_CLASS)
    static final class WithMvc {

        @Bean("io.ratelimit.mvcRejections")
        MvcRejectionHandler mvcRejectionHandler(WebSupport webSupport, ApplicationContext context) {
            return new MvcRejectionHandler(webSupport, createCorsFilterResolver(context), context);
        }

        @Bean("io.ratelimit.actuatorBodyAdvice")
        ActuatorBodyAdvice actuatorBodyAdvice() {
            return new ActuatorBodyAdvice();
        }

        static List<String> listPathPatterns(ApplicationContext context) {
            return context.getBeanProvider(RequestMappingHandlerMapping.class).stream()
                    .flatMap(handlerMapping -> handlerMapping.getHandlerMethods().keySet().stream())
                    .flatMap(mapping -> mapping.getPatternValues().stream())
                    .toList();
        }

        static PathPatternParser getPatternParser(ApplicationContext context) {
            RequestMappingHandlerMapping handlerMapping =
                    context.getBeansOfType(RequestMappingHandlerMapping.class).get("requestMappingHandlerMapping");
            return requireNonNullElse(
                    handlerMapping == null ? null : handlerMapping.getPatternParser(),
                    PathPatternParser.defaultInstance);
        }
    }
}
