package io.ratelimit;

/** Reports that a request's caller is on the denylist. Over HTTP, the response status is 403. */
public final class CallerDeniedException extends RateLimitException {

    private static final long serialVersionUID = 1;

    /** Creates an exception whose {@link #limitName()} is {@code _denylist}. */
    public CallerDeniedException() {
        super("_denylist", null);
    }

    @Override
    public String getMessage() {
        return "The caller is denied access to this service";
    }
}
