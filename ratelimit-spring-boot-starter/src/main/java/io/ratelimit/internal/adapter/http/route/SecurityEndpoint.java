package io.ratelimit.internal.adapter.http.route;

import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.beans.BeanWrapper;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.web.util.pattern.PathPatternParser;

/**
 * A path that a Spring Security filter handles itself, such as the form login path. Requests to this path never reach
 * the limits that run after authentication.
 *
 * @param methods the HTTP methods that the filter handles, or an empty set for all methods
 * @param usernameParameter the name of the request parameter that contains the account name
 */
record SecurityEndpoint(String path, Set<String> methods, String usernameParameter) {
    private static final Pattern ENDPOINT_FILTER_NAME = Pattern.compile(
            "AbstractAuthenticationProcessingFilter|AuthenticationWebFilter|(Logout|GenerateOneTimeToken)(Web)?Filter|\\w+EndpointFilter");
    private static final Pattern PATH_PATTERN = Pattern.compile("(?<=[\\[ '])/(\\{[^}]*}|[^\\s'\\]])*");

    /**
     * Returns the endpoints that {@code filter} handles. A filter does not expose its request matchers and a matcher
     * does not expose its pattern, so the patterns are parsed from each matcher's {@code toString()}.
     */
    static Stream<SecurityEndpoint> findEndpoints(Object filter) {
        boolean isEndpointFilter = Stream.<Class<?>>iterate(filter.getClass(), Objects::nonNull, Class::getSuperclass)
                .anyMatch(type ->
                        ENDPOINT_FILTER_NAME.matcher(type.getSimpleName()).matches());
        if (!isEndpointFilter) {
            return Stream.empty();
        }
        BeanWrapper filterProperties = new BeanWrapperImpl(filter);
        String usernameParameter = filterProperties.isReadableProperty("usernameParameter")
                ? String.valueOf(filterProperties.getPropertyValue("usernameParameter"))
                : "username";
        return SpringInternals.getRequestMatchers(filter).stream()
                .map(String::valueOf)
                .filter(matcherText -> !matcherText.contains("Negated"))
                .flatMap(matcherText -> PATH_PATTERN
                        .matcher(matcherText)
                        .results()
                        .map(pathMatch -> new SecurityEndpoint(
                                pathMatch.group(), extractHttpMethods(matcherText), usernameParameter)))
                // A filter with a wildcard pattern only reads a token, and then continues the filter chain.
                .filter(endpoint -> !endpoint.path().contains("*") && isValidPattern(endpoint.path()));
    }

    private static boolean isValidPattern(String patternText) {
        try {
            PathPatternParser.defaultInstance.parse(patternText);
            return true;
        } catch (IllegalArgumentException e) {
            return false;
        }
    }

    private static Set<String> extractHttpMethods(String matcherText) {
        return HttpMethods.SUPPORTED_METHODS.stream()
                .filter(matcherText::contains)
                .collect(Collectors.toSet());
    }
}
