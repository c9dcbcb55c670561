package io.ratelimit.internal.caller;

import java.security.Principal;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Resolves the authenticated user for every type of call. The default methods apply to an application without Spring
 * Security.
 */
public interface IdentityResolver {

    /** Returns the identity that is bound to the current thread. */
    default Identity getCurrentIdentity() {
        return Identity.ANONYMOUS;
    }

    /** Returns the identity in {@code securityContext}, which is a Spring Security {@code SecurityContext}. */
    default Identity fromSecurityContext(@Nullable Object securityContext) {
        return Identity.ANONYMOUS;
    }

    /** Returns the key under which the Reactor context holds a {@code Mono} of the {@code SecurityContext}. */
    default Object getContextKey() {
        return IdentityResolver.class;
    }

    /**
     * Returns the identity for the principal of a request, an exchange or a message. {@code roleChecker} is used if
     * {@code principal} does not provide roles.
     */
    default Identity fromPrincipal(Principal principal, Predicate<String> roleChecker) {
        return new Identity() {
            @Override
            public String getName() {
                return principal.getName();
            }

            @Override
            public boolean hasRole(String role) {
                return roleChecker.test(role)
                        || (role.startsWith("ROLE_") && roleChecker.test(role.substring("ROLE_".length())));
            }

            @Override
            public Object getAuthentication() {
                return principal;
            }
        };
    }
}
