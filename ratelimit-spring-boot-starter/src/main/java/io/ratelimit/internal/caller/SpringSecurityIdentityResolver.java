package io.ratelimit.internal.caller;

import java.security.Principal;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.security.access.hierarchicalroles.NullRoleHierarchy;
import org.springframework.security.access.hierarchicalroles.RoleHierarchy;
import org.springframework.security.authentication.AuthenticationTrustResolver;
import org.springframework.security.authentication.AuthenticationTrustResolverImpl;
import org.springframework.security.config.core.GrantedAuthorityDefaults;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.GrantedAuthority;
import org.springframework.security.core.context.SecurityContext;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.security.core.context.SecurityContextHolderStrategy;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * Resolves identities from Spring Security, with the application's role hierarchy, role prefix and context holder
 * strategy.
 */
public final class SpringSecurityIdentityResolver implements IdentityResolver {
    private final AuthenticationTrustResolver trustResolver = new AuthenticationTrustResolverImpl();
    private final Supplier<RoleHierarchy> roleHierarchy;
    private final Supplier<String> rolePrefix;
    private final Supplier<Optional<SecurityContextHolderStrategy>> contextHolderStrategy;

    public SpringSecurityIdentityResolver(BeanFactory beanFactory) {
        roleHierarchy = SingletonSupplier.of(
                () -> beanFactory.getBeanProvider(RoleHierarchy.class).getIfUnique(NullRoleHierarchy::new));
        contextHolderStrategy = SingletonSupplier.of(() -> Optional.ofNullable(
                beanFactory.getBeanProvider(SecurityContextHolderStrategy.class).getIfUnique()));
        rolePrefix = SingletonSupplier.of(() -> resolveRolePrefix(beanFactory));
    }

    private static String resolveRolePrefix(BeanFactory beanFactory) {
        // GrantedAuthorityDefaults is in spring-security-config, which may be missing from the class path.
        GrantedAuthorityDefaults defaults = ClassUtils.isPresent(
                        "org.springframework.security.config.core.GrantedAuthorityDefaults",
                        SpringSecurityIdentityResolver.class.getClassLoader())
                ? beanFactory.getBeanProvider(GrantedAuthorityDefaults.class).getIfUnique()
                : null;
        return defaults == null ? "ROLE_" : defaults.getRolePrefix();
    }

    @Override
    public Identity getCurrentIdentity() {
        return fromSecurityContext(contextHolderStrategy
                .get()
                .orElseGet(SecurityContextHolder::getContextHolderStrategy)
                .getContext());
    }

    @Override
    public Identity fromSecurityContext(@Nullable Object securityContext) {
        return fromAuthentication(
                securityContext instanceof SecurityContext context ? context.getAuthentication() : null);
    }

    @Override
    public Identity fromPrincipal(Principal principal, Predicate<String> roleChecker) {
        return principal instanceof Authentication authentication
                ? fromAuthentication(authentication)
                : IdentityResolver.super.fromPrincipal(principal, roleChecker);
    }

    private Identity fromAuthentication(@Nullable Authentication authentication) {
        return authentication == null || !authentication.isAuthenticated()
                ? Identity.ANONYMOUS
                : new AuthenticationIdentity(authentication);
    }

    @Override
    public Object getContextKey() {
        return SecurityContext.class;
    }

    /** An identity backed by an {@code Authentication}. For an anonymous token, it has roles but no name. */
    private final class AuthenticationIdentity implements Identity {
        private final Authentication authentication;

        AuthenticationIdentity(Authentication authentication) {
            this.authentication = authentication;
        }

        @Override
        public @Nullable String getName() {
            return trustResolver.isAnonymous(authentication) ? null : authentication.getName();
        }

        @Override
        public boolean hasRole(String role) {
            return roleHierarchy.get().getReachableGrantedAuthorities(authentication.getAuthorities()).stream()
                    .map(GrantedAuthority::getAuthority)
                    .anyMatch(authority -> role.equals(authority)
                            || (rolePrefix.get() + role).equals(authority)
                            || ("ROLE_" + role).equals(authority));
        }

        @Override
        public @Nullable Object getAuthentication() {
            return trustResolver.isAnonymous(authentication) ? null : authentication;
        }
    }
}
