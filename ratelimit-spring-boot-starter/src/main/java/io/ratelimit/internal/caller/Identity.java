package io.ratelimit.internal.caller;

import org.jspecify.annotations.Nullable;

/** The authenticated user of a call, or an anonymous caller. */
public interface Identity {

    Identity ANONYMOUS = new Identity() {};

    /** An identity that has only a user name, and no roles. */
    record NamedIdentity(String name) implements Identity {
        @Override
        public String getName() {
            return name;
        }

        @Override
        public boolean hasRole(String role) {
            return false;
        }

        @Override
        public Object getAuthentication() {
            return this;
        }
    }

    /** Returns the user name, or null for an anonymous caller. */
    default @Nullable String getName() {
        return null;
    }

    /** Returns whether the user has {@code role}, given with or without its prefix, or an authority of that name. */
    default boolean hasRole(String role) {
        return role.equals("ANONYMOUS") || role.equals("ROLE_ANONYMOUS");
    }

    /**
     * Returns Spring Security's {@code Authentication} or the container's principal, or null for an anonymous caller.
     */
    default @Nullable Object getAuthentication() {
        return null;
    }
}
