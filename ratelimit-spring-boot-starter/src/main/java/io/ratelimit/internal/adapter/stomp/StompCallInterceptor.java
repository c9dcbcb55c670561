package io.ratelimit.internal.adapter.stomp;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.caller.DetachedCall;
import io.ratelimit.internal.caller.Identity;
import java.security.Principal;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.http.server.ServerHttpRequest;
import org.springframework.http.server.ServerHttpResponse;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.simp.SimpMessageHeaderAccessor;
import org.springframework.messaging.simp.SimpMessageType;
import org.springframework.messaging.support.ExecutorChannelInterceptor;
import org.springframework.messaging.support.ExecutorSubscribableChannel;
import org.springframework.messaging.support.InterceptableChannel;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.servlet.handler.SimpleUrlHandlerMapping;
import org.springframework.web.socket.WebSocketHandler;
import org.springframework.web.socket.server.HandshakeInterceptor;
import org.springframework.web.socket.server.support.WebSocketHttpRequestHandler;
import org.springframework.web.socket.sockjs.support.SockJsHttpRequestHandler;
import org.springframework.web.socket.sockjs.transport.TransportHandlingSockJsService;

/** Binds a {@link CallContext} for the sender of a STOMP message to the thread that handles the message. */
public final class StompCallInterceptor implements ExecutorChannelInterceptor, HandshakeInterceptor, BeanPostProcessor {
    private static final String HANDSHAKE_CALL_ATTRIBUTE = StompCallInterceptor.class.getName();

    private final Supplier<CallResolver> callResolver;

    private final Supplier<StompRejectionHandler> rejectionHandler;

    public StompCallInterceptor(Supplier<CallResolver> callResolver, Supplier<StompRejectionHandler> rejectionHandler) {
        this.rejectionHandler = SingletonSupplier.of(rejectionHandler);
        this.callResolver = SingletonSupplier.of(callResolver);
    }

    @Override
    public Object postProcessBeforeInitialization(Object bean, String beanName) {
        if (beanName.equals("clientInboundChannel") && bean instanceof InterceptableChannel channel) {
            channel.addInterceptor(this);
        } else if (beanName.equals("stompWebSocketHandlerMapping")
                && bean instanceof SimpleUrlHandlerMapping handlerMapping) {
            handlerMapping.getUrlMap().values().forEach(this::installHandshakeInterceptor);
        }
        return bean;
    }

    private void installHandshakeInterceptor(Object endpoint) {
        if (endpoint instanceof WebSocketHttpRequestHandler webSocketHandler) {
            webSocketHandler.setHandshakeInterceptors(appendInterceptor(webSocketHandler.getHandshakeInterceptors()));
        } else if (endpoint instanceof SockJsHttpRequestHandler sockJsHandler
                && sockJsHandler.getSockJsService() instanceof TransportHandlingSockJsService sockJsService) {
            sockJsService.setHandshakeInterceptors(appendInterceptor(sockJsService.getHandshakeInterceptors()));
        }
    }

    private List<HandshakeInterceptor> appendInterceptor(List<HandshakeInterceptor> existingInterceptors) {
        return Stream.concat(existingInterceptors.stream(), Stream.of(this))
                .distinct()
                .toList();
    }

    /** Stores the client address and headers of the handshake, which apply to every message of the connection. */
    @Override
    public boolean beforeHandshake(
            ServerHttpRequest request,
            ServerHttpResponse response,
            WebSocketHandler handler,
            Map<String, Object> sessionAttributes) {
        sessionAttributes.put(HANDSHAKE_CALL_ATTRIBUTE, callResolver.get().get().toDetachedCall());
        return true;
    }

    @Override
    public void afterHandshake(
            ServerHttpRequest request,
            ServerHttpResponse response,
            WebSocketHandler handler,
            @Nullable Exception failure) {}

    /**
     * Drops a message from a denylisted sender. Also tracks subscriptions, because messages are sent in order but may be
     * handled out of order.
     */
    @Override
    public @Nullable Message<?> preSend(Message<?> message, MessageChannel channel) {
        Map<String, Object> sessionAttributes = SimpMessageHeaderAccessor.getSessionAttributes(message.getHeaders());
        if (sessionAttributes == null) {
            return message;
        }
        StompRejectionHandler.trackSubscription(message, sessionAttributes);
        // The broker must see the disconnect, to release the session.
        boolean isDisconnect =
                SimpMessageHeaderAccessor.getMessageType(message.getHeaders()) == SimpMessageType.DISCONNECT;
        return !isDisconnect
                        && rejectionHandler
                                .get()
                                .closeIfDenylisted(createSenderCall(message, CallContext.UNBOUNDED), message)
                ? null
                : message;
    }

    @Override
    public Message<?> beforeHandle(Message<?> message, MessageChannel channel, MessageHandler handler) {
        // A pool with a queue, which is the default, does not grow beyond its core size until the queue is full.
        int threadCount = channel instanceof ExecutorSubscribableChannel executorChannel
                        && executorChannel.getExecutor() instanceof ThreadPoolTaskExecutor executor
                ? (executor.getQueueCapacity() > 0 ? executor.getCorePoolSize() : executor.getMaxPoolSize())
                : CallContext.UNBOUNDED;
        CurrentCall.set(createSenderCall(message, threadCount));
        return message;
    }

    private CallContext createSenderCall(Message<?> message, int threadCount) {
        Map<String, Object> sessionAttributes = SimpMessageHeaderAccessor.getSessionAttributes(message.getHeaders());
        CallContext handshakeCall = sessionAttributes != null
                        && sessionAttributes.get(HANDSHAKE_CALL_ATTRIBUTE) instanceof CallContext storedCall
                ? storedCall
                : CallContext.NONE;
        Principal principal = SimpMessageHeaderAccessor.getUser(message.getHeaders());
        Identity senderIdentity = principal == null
                ? handshakeCall.getIdentity()
                : callResolver.get().getIdentityResolver().fromPrincipal(principal, role -> false);
        return DetachedCall.of(handshakeCall, senderIdentity, threadCount);
    }

    @Override
    public void afterMessageHandled(
            Message<?> message, MessageChannel channel, MessageHandler handler, @Nullable Exception failure) {
        CurrentCall.set(null);
    }
}
