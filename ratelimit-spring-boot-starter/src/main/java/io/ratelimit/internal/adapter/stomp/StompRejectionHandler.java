package io.ratelimit.internal.adapter.stomp;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.response.ErrorFormat;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.spi.Ticker;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.handler.annotation.MessageExceptionHandler;
import org.springframework.messaging.simp.SimpMessageHeaderAccessor;
import org.springframework.messaging.simp.SimpMessageType;
import org.springframework.messaging.simp.stomp.StompCommand;
import org.springframework.messaging.simp.stomp.StompHeaderAccessor;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.util.MimeTypeUtils;
import org.springframework.web.bind.annotation.ControllerAdvice;

/**
 * Reports a rejection to a STOMP client, unless the application handles the exception. A client that subscribes to
 * {@value #ERROR_DESTINATION} receives a message at that destination. Any other client receives an ERROR frame, after
 * which the protocol closes the connection.
 */
@ControllerAdvice
public final class StompRejectionHandler {
    private static final String ERROR_DESTINATION = "/user/queue/errors";
    private static final String SUBSCRIPTION_ATTRIBUTE_PREFIX = StompRejectionHandler.class.getName() + ".";

    private final Supplier<MessageChannel> clientOutboundChannel;
    private final AccessLists accessLists;
    private final Ticker ticker;

    public StompRejectionHandler(
            Supplier<MessageChannel> clientOutboundChannel, AccessLists accessLists, Ticker ticker) {
        this.accessLists = accessLists;
        this.clientOutboundChannel = clientOutboundChannel;
        this.ticker = ticker;
    }

    static void trackSubscription(Message<?> message, Map<String, Object> sessionAttributes) {
        SimpMessageType messageType = SimpMessageHeaderAccessor.getMessageType(message.getHeaders());
        String subscriptionId = SimpMessageHeaderAccessor.getSubscriptionId(message.getHeaders());
        if (subscriptionId != null && messageType == SimpMessageType.UNSUBSCRIBE) {
            sessionAttributes.remove(SUBSCRIPTION_ATTRIBUTE_PREFIX + subscriptionId);
        } else if (subscriptionId != null
                && messageType == SimpMessageType.SUBSCRIBE
                && ERROR_DESTINATION.equals(SimpMessageHeaderAccessor.getDestination(message.getHeaders()))) {
            sessionAttributes.put(SUBSCRIPTION_ATTRIBUTE_PREFIX + subscriptionId, subscriptionId);
        }
    }

    @MessageExceptionHandler
    public void handleRejection(RateLimitException exception, Message<?> rejectedMessage) {
        Map<String, Object> sessionAttributes =
                SimpMessageHeaderAccessor.getSessionAttributes(rejectedMessage.getHeaders());
        if (sessionAttributes == null) {
            throw exception;
        }
        Object subscriptionId = sessionAttributes.entrySet().stream()
                .filter(attribute -> attribute.getKey().startsWith(SUBSCRIPTION_ATTRIBUTE_PREFIX))
                .map(Map.Entry::getValue)
                .findAny()
                .orElse(null);
        sendError(HttpError.of(exception), subscriptionId, rejectedMessage);
    }

    /** Sends an ERROR frame, which closes the connection, if {@code sender} is on the denylist. Returns whether it is. */
    boolean closeIfDenylisted(CallContext sender, Message<?> message) {
        boolean isDenylisted = accessLists.isDenylisted(sender, ticker);
        if (isDenylisted) {
            sendError(HttpError.of(accessLists.recordDenial()), null, message);
        }
        return isDenylisted;
    }

    private void sendError(HttpError error, @Nullable Object subscriptionId, Message<?> rejectedMessage) {
        StompHeaderAccessor frameHeaders =
                StompHeaderAccessor.create(subscriptionId == null ? StompCommand.ERROR : StompCommand.MESSAGE);
        if (subscriptionId != null) {
            frameHeaders.setSubscriptionId(subscriptionId.toString());
            frameHeaders.setDestination(ERROR_DESTINATION);
        }
        frameHeaders.setSessionId(SimpMessageHeaderAccessor.getSessionId(rejectedMessage.getHeaders()));
        frameHeaders.setContentType(MimeTypeUtils.APPLICATION_JSON);
        frameHeaders.setMessage(error.code());
        if (error.retryAfter() != null) {
            frameHeaders.setNativeHeader("retry-after", String.valueOf(error.getRetryAfterSeconds()));
        }
        frameHeaders.setLeaveMutable(true);
        Object body = ErrorFormat.DEFAULT.buildBody(
                error.withRetryAfterInDetails(), CallContext.NONE, null, Ticker.instant(ticker.now()));
        clientOutboundChannel
                .get()
                .send(MessageBuilder.createMessage(Json.write(body).getBytes(UTF_8), frameHeaders.getMessageHeaders()));
    }
}
