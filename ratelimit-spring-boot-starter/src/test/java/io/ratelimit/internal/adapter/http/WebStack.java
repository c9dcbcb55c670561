package io.ratelimit.internal.adapter.http;

import java.util.List;
import java.util.Map;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.web.cors.CorsConfiguration;

/**
 * The stack-specific configuration for the test cases that all web stacks share.
 *
 * @param propertyPrefix the prefix of the stack's Spring properties, such as {@code spring.mvc}
 * @param properties the properties that select the stack
 * @param serverConfiguration the class that selects the web server
 * @param corsConfiguration the class that allows {@link #ORIGIN} to call {@code /cors/**} with any method, and exposes
 *     the {@code X-App} header
 * @param securityConfiguration the class that configures Spring Security with the same CORS rules, HTTP Basic, form
 *     login and no CSRF protection. {@code /open/**} and {@code /cors/**} require no authentication. The users alice,
 *     bob and admin have the password "secret", and admin has the role ADMIN.
 * @param nativeApiController the controller that uses stack-specific types. One of its filters authenticates the user
 *     in the {@code X-User} header, and an earlier filter adds caching headers to {@code /cached/**}.
 *     {@code /hook/raw} and {@code /raw} echo the request body, and {@code /raw} has a limit that is keyed by a request
 *     parameter.
 */
public record WebStack(
        String propertyPrefix,
        List<String> properties,
        Class<?> serverConfiguration,
        Class<?> corsConfiguration,
        Class<?> securityConfiguration,
        Class<?> nativeApiController) {

    public static final String ORIGIN = "https://app.example";

    public static final Map<String, String> CACHE_HEADERS = Map.of(
            "Cache-Control", "public, max-age=3600",
            "CDN-Cache-Control", "max-age=3600",
            "Expires", "Fri, 01 Jan 2100 00:00:00 GMT");

    public static CorsConfiguration createCorsRules() {
        CorsConfiguration rules = new CorsConfiguration();
        rules.addAllowedOrigin(ORIGIN);
        rules.addAllowedMethod("*");
        rules.addExposedHeader("X-App");
        return rules;
    }

    public static UserDetails createUser(String username) {
        return User.withUsername(username)
                .password("{noop}secret")
                .roles(username.equals("admin") ? "ADMIN" : "USER")
                .build();
    }
}
