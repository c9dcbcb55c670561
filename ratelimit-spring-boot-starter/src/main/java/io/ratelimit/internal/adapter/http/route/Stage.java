package io.ratelimit.internal.adapter.http.route;

/** Specifies whether a path limit is checked before or after Spring Security. */
public enum Stage {
    /** The limit is checked before authentication, so failed logins are counted. */
    BEFORE_AUTHENTICATION,
    /** The limit is checked after authentication, so unauthenticated clients cannot exhaust a user's quota. */
    AFTER_AUTHENTICATION
}
