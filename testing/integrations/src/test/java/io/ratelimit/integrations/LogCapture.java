package io.ratelimit.integrations;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.slf4j.LoggerFactory;

/**
 * Collects the messages that Spring and the starter log at or above a threshold level. The messages of an embedded
 * broker are excluded.
 */
final class LogCapture extends AppenderBase<ILoggingEvent> implements AutoCloseable {
    private final List<String> messages = new CopyOnWriteArrayList<>();
    private final Logger rootLogger = (Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME);
    private final Level threshold;

    /**
     * Starts capturing. Call this constructor after the application has started, because Spring Boot resets the
     * appenders at startup.
     */
    LogCapture(Level threshold) {
        this.threshold = threshold;
        start();
        rootLogger.addAppender(this);
    }

    @Override
    protected void append(ILoggingEvent event) {
        if (event.getLevel().isGreaterOrEqual(threshold)
                && event.getLoggerName().matches("(org.springframework|io.ratelimit).*")) {
            messages.add(event.getFormattedMessage());
        }
    }

    List<String> getMessages() {
        return messages;
    }

    @Override
    public void close() {
        rootLogger.detachAppender(this);
    }
}
