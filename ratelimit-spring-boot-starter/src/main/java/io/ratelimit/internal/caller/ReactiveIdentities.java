package io.ratelimit.internal.caller;

import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** Resolves the authenticated user from the Reactor context. */
public final class ReactiveIdentities {
    private ReactiveIdentities() {}

    /**
     * Returns the identity in {@code context}. The result is empty if there is no security context or if loading it
     * fails, because Spring Security handles that error.
     */
    public static Mono<Identity> resolveIdentity(ContextView context, IdentityResolver identityResolver) {
        Mono<?> securityContext = context.getOrDefault(identityResolver.getContextKey(), null);
        return securityContext == null
                ? Mono.empty()
                : securityContext.map(identityResolver::fromSecurityContext).onErrorComplete();
    }
}
