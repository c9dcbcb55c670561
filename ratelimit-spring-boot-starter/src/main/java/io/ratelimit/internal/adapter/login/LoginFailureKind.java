package io.ratelimit.internal.adapter.login;

import java.io.IOException;
import java.sql.SQLException;
import java.util.Objects;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.security.authentication.CredentialsExpiredException;
import org.springframework.security.authentication.InternalAuthenticationServiceException;
import org.springframework.security.authentication.password.CompromisedPasswordException;

/** Classifies an exception from a password check by whether the password was wrong. */
enum LoginFailureKind {
    /** The password was wrong, or the exception does not exclude a wrong password. */
    WRONG_PASSWORD,

    /** The password was correct, or the user store was unavailable, so the attempt is refunded. */
    NOT_WRONG_PASSWORD,

    /** The user lookup threw before the password was compared. The account may be unknown, or the store may be down. */
    LOOKUP_ERROR;

    /** Matches exceptions by class name, because the LDAP, MongoDB and HTTP clients are optional dependencies. */
    private static final Pattern OUTAGE_CLASS_NAME_PATTERN = Pattern.compile(
            "Timeout|Unavailable|ServerError|BadGateway|ResourceFailure|Communication|ConnectionFailure|CallNotPermitted");

    static LoginFailureKind of(Throwable failure) {
        if (failure instanceof CredentialsExpiredException
                || failure instanceof CompromisedPasswordException
                || isOutage(failure)) {
            return NOT_WRONG_PASSWORD;
        }
        return failure instanceof InternalAuthenticationServiceException ? LOOKUP_ERROR : WRONG_PASSWORD;
    }

    private static boolean isOutage(Throwable failure) {
        Throwable rootCause = NestedExceptionUtils.getMostSpecificCause(failure);
        return rootCause instanceof SQLException
                || rootCause instanceof IOException
                || rootCause instanceof TimeoutException
                || Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                        .anyMatch(cause -> OUTAGE_CLASS_NAME_PATTERN
                                .matcher(cause.getClass().getSimpleName())
                                .find());
    }
}
