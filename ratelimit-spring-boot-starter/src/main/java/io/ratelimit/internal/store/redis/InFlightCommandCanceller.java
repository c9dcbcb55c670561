package io.ratelimit.internal.store.redis;

import io.lettuce.core.RedisConnectionException;
import io.lettuce.core.protocol.CommandHandler;
import io.lettuce.core.protocol.RedisCommand;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import java.util.List;

/**
 * Fails the commands that await a reply when their channel closes. In a cluster, Lettuce would buffer those commands for
 * a reconnect that never happens, so that a closed connection would cause a timeout and then an outage.
 */
final class InFlightCommandCanceller extends ChannelInboundHandlerAdapter {
    @Override
    public void channelInactive(ChannelHandlerContext context) {
        List<RedisCommand<?, ?, ?>> commands =
                List.copyOf(context.pipeline().get(CommandHandler.class).getStack());
        // Lettuce first marks the connection as closed, so that a retry opens a new connection.
        context.fireChannelInactive();
        commands.forEach(
                command -> command.completeExceptionally(new RedisConnectionException("The connection was closed")));
    }
}
