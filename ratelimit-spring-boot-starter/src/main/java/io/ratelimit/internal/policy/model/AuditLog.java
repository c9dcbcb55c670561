package io.ratelimit.internal.policy.model;

import io.ratelimit.internal.platform.json.Json;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.StringUtils;

/** Writes the changes that one {@link Actor} attempts to the audit log. */
public record AuditLog(Actor actor) {
    private static final Logger auditLog = LoggerFactory.getLogger("io.ratelimit.audit");

    /**
     * Matches control characters and Unicode separators that JSON may not escape, but a log viewer may treat as line
     * breaks.
     */
    private static final Pattern LINE_BREAKS = Pattern.compile("[\\p{Cc}\\p{Zl}\\p{Zp}]");

    /**
     * Runs {@code change}, and writes its outcome to the audit log. The logged values must not contain a caller's key.
     *
     * @param target describes the attempted change, and is logged on failure
     * @param subjectMapper converts the result to the value that is logged on success
     */
    public <T> T runAudited(String action, String target, Supplier<T> change, Function<T, Object> subjectMapper) {
        T result;
        try {
            result = change.get();
        } catch (RuntimeException e) {
            throw auditRejection(action, target, e);
        }
        writeAuditLog(action, "DONE", subjectMapper.apply(result));
        return result;
    }

    /** Writes a failed change to the audit log, and returns {@code cause}. */
    public RuntimeException auditRejection(String action, String target, RuntimeException cause) {
        writeAuditLog(
                action,
                ManagementException.getErrorCode(cause),
                Map.of("target", StringUtils.truncate(target, Actor.MAX_QUOTED_LENGTH)));
        return cause;
    }

    /** Writes an audit log line. Client-supplied text is quoted as JSON, so that it cannot forge a field or a line. */
    private void writeAuditLog(String action, String outcome, Object subject) {
        String reason = actor.reason();
        auditLog.info(
                "Run-time change: action={} outcome={} user={} from={} client={} subject={}{}",
                action,
                outcome,
                quoteValue(actor.user()),
                actor.clientAddress(),
                quoteValue(actor.userAgent()),
                quoteValue(subject),
                reason == null ? "" : " reason=" + quoteValue(StringUtils.truncate(reason, Actor.MAX_QUOTED_LENGTH)));
    }

    private static String quoteValue(Object value) {
        return LINE_BREAKS.matcher(Json.write(value)).replaceAll("?");
    }
}
