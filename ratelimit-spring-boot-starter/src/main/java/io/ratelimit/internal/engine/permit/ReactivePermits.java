package io.ratelimit.internal.engine.permit;

import java.util.concurrent.CompletableFuture;
import reactor.core.publisher.Mono;

/** Adapts an asynchronous admission to Reactor. */
public final class ReactivePermits {
    private ReactivePermits() {}

    /**
     * Cancelling the subscription cancels {@code permitFuture}. A permit that arrives after the cancellation is
     * refunded.
     */
    public static Mono<CallPermit> toMono(CompletableFuture<CallPermit> permitFuture) {
        return Mono.fromFuture(permitFuture).doOnDiscard(CallPermit.class, permit -> permit.refundPermits(_ -> true));
    }
}
