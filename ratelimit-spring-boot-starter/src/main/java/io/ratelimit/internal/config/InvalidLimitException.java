package io.ratelimit.internal.config;

import org.springframework.util.StringUtils;

/** An invalid limit declaration. The message names the origin of the value, the problem and the remedy. */
public final class InvalidLimitException extends RuntimeException {

    private static final long serialVersionUID = 1;

    private final String origin;
    private final String problem;
    private final String remedy;

    /**
     * Creates an exception with the message {@code <origin> <problem>. <remedy>.}, so {@code problem} must continue the
     * sentence that {@code origin} begins.
     */
    public InvalidLimitException(String origin, String problem, String remedy) {
        super(origin + " " + problem + ". " + remedy + ".");
        this.origin = origin;
        this.problem = problem;
        this.remedy = remedy;
    }

    /**
     * Creates the exception for a server that is reachable, but rejects the authentication or the writes of
     * {@code component}.
     */
    public static InvalidLimitException ofRejection(String component, Throwable serverError) {
        return new InvalidLimitException(
                component,
                "was rejected by its server (" + StringUtils.truncate(String.valueOf(serverError.getMessage()), 500)
                        + ")",
                "Correct the connection settings or the user's permissions");
    }

    public String getOrigin() {
        return origin;
    }

    public String getDescription() {
        return origin + " " + problem + ".";
    }

    public String getRemedy() {
        return remedy + ".";
    }
}
