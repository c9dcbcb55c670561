package io.ratelimit;

/**
 * Unlocks accounts that the login guard has locked out. The starter provides a bean of this type, which does nothing
 * while the login guard is disabled.
 */
public interface LoginLockouts {

    /**
     * Clears the failed logins and the lockouts of {@code account} for every client address, for example after a
     * password reset. This method blocks until the store responds.
     *
     * @param account the account name, in any spelling that the login guard normalizes to the same account
     * @throws RateLimitUnavailableException if the store is unavailable
     */
    void unlock(String account);
}
