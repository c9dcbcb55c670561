package io.ratelimit.internal.adapter.http.reactive;

import io.ratelimit.internal.platform.thread.SchedulerBacklog;
import org.springframework.util.ClassUtils;
import reactor.core.publisher.Mono;
import reactor.netty.Connection;

/** The operations on a request's Netty connection that a WebFlux exchange does not offer. */
final class NettyConnections {
    private static final boolean NETTY_PRESENT =
            ClassUtils.isPresent("reactor.netty.Connection", NettyConnections.class.getClassLoader());

    private NettyConnections() {}

    /**
     * Runs {@code action} after the response is written. Netty writes a single-buffer body only after the exchange has
     * completed.
     */
    static void runAfterResponse(Object nativeRequest, Runnable action) {
        if (NETTY_PRESENT && nativeRequest instanceof Connection connection) {
            connection.onTerminate().subscribe(null, _ -> action.run(), action);
        } else {
            action.run();
        }
    }

    /**
     * Returns true if the Netty connection of {@code nativeRequest} is closed. Netty completes the response normally
     * after a client disconnect.
     */
    static boolean isDisconnected(Object nativeRequest) {
        return NETTY_PRESENT
                && nativeRequest instanceof Connection connection
                && !connection.channel().isActive();
    }

    /** Completes after the connection's event loop has read its other pending requests. On any other thread, completes immediately. */
    static Mono<Void> yieldEventLoop(Object nativeRequest, SchedulerBacklog backlog) {
        if (!NETTY_PRESENT
                || !(nativeRequest instanceof Connection connection)
                || !connection.channel().eventLoop().inEventLoop()) {
            return Mono.empty();
        }
        return Mono.create(sink -> {
            Runnable resumeAction = backlog.beginYield();
            connection.channel().eventLoop().execute(() -> {
                resumeAction.run();
                sink.success();
            });
        });
    }
}
