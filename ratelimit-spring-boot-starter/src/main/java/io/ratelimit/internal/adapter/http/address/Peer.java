package io.ratelimit.internal.adapter.http.address;

import static java.util.Objects.requireNonNullElse;

import io.netty.channel.Channel;
import io.netty.util.AttributeKey;
import io.ratelimit.internal.platform.boot.BootJetty;
import io.ratelimit.internal.platform.boot.SpringInternals;
import jakarta.servlet.ServletRequest;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import org.eclipse.jetty.server.Request;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ClassUtils;
import reactor.netty.Connection;
import reactor.netty.http.server.HttpServerRequest;

/**
 * The remote endpoint of a request's connection. Netty and Jetty trust the leftmost entry of a forwarding header, which
 * the client controls, so this class reads the address from their connection instead. Tomcat processes the header from
 * right to left and removes the entries that it used, so {@link ClientAddressResolver} continues from the address that
 * Tomcat reports.
 */
public record Peer(String address, RemoteIpValveResult valveResult) {
    /** The result of Tomcat's {@code RemoteIpValve} for the request. */
    public enum RemoteIpValveResult {
        /** No valve processed the request. */
        NONE,
        /** The valve does not trust the connection's peer, so {@link #address} is the peer's address. */
        PEER_UNTRUSTED,
        /**
         * The valve trusts the connection's peer, and {@link #address} is the nearest hop that the valve does not
         * trust.
         */
        HEADER_APPLIED
    }

    /** The address of a Unix domain socket's peer, which is always on this host. Tomcat reports the same address. */
    private static final String LOOPBACK_ADDRESS = "127.0.0.1";

    private static final boolean NETTY_PRESENT = isClassPresent("reactor.netty.http.server.HttpServerRequest");
    private static final boolean JETTY_PRESENT = isClassPresent("org.eclipse.jetty.server.Request");
    private static final boolean SERVLET_PRESENT = isClassPresent("jakarta.servlet.ServletRequest");

    private static boolean isClassPresent(String className) {
        return ClassUtils.isPresent(className, Peer.class.getClassLoader());
    }

    /**
     * Returns the peer of {@code nativeRequest}, or a peer with {@code reportedAddress} if {@code nativeRequest} is not
     * the native request of a supported server.
     */
    public static Peer of(Object nativeRequest, @Nullable SocketAddress reportedAddress) {
        Peer peer = SERVLET_PRESENT ? ServletSupport.findPeer(nativeRequest) : null;
        peer = peer == null && NETTY_PRESENT ? NettySupport.findPeer(nativeRequest) : peer;
        peer = peer == null && JETTY_PRESENT ? JettySupport.findPeer(nativeRequest) : peer;
        return peer != null ? peer : fromSocketAddress(reportedAddress);
    }

    /** Returns the socket's peer for a request whose remote address Tomcat's {@code RemoteIpValve} has replaced. */
    public static Peer ofTomcatConnection(Object nativeRequest) {
        return new Peer(TomcatSupport.getPeerAddress(nativeRequest), RemoteIpValveResult.NONE);
    }

    private static Peer fromSocketAddress(@Nullable SocketAddress socketAddress) {
        if (socketAddress instanceof InetSocketAddress inetAddress) {
            return new Peer(
                    inetAddress.isUnresolved()
                            ? inetAddress.getHostString()
                            : inetAddress.getAddress().getHostAddress(),
                    RemoteIpValveResult.NONE);
        }
        return new Peer(LOOPBACK_ADDRESS, RemoteIpValveResult.NONE);
    }

    private static final class ServletSupport {
        static @Nullable Peer findPeer(Object nativeRequest) {
            if (!(nativeRequest instanceof ServletRequest request)) {
                return null;
            }
            Peer jettyPeer = JETTY_PRESENT ? JettySupport.findPeer(BootJetty.unwrapJettyRequest(request)) : null;
            if (jettyPeer != null) {
                return jettyPeer;
            }
            String address = requireNonNullElse(request.getRemoteAddr(), LOOPBACK_ADDRESS);
            if (!address.equals(request.getAttribute("org.apache.tomcat.remoteAddr"))) {
                return new Peer(address, RemoteIpValveResult.NONE);
            }
            boolean trusted = request.getAttribute("org.apache.tomcat.request.forwarded") != null;
            return new Peer(address, trusted ? RemoteIpValveResult.HEADER_APPLIED : RemoteIpValveResult.PEER_UNTRUSTED);
        }
    }

    private static final class TomcatSupport {
        static String getPeerAddress(Object requestFacade) {
            var request = (org.apache.catalina.connector.Request) SpringInternals.getTomcatRequest(requestFacade);
            return requireNonNullElse(request.getPeerAddr(), LOOPBACK_ADDRESS);
        }
    }

    private static final class JettySupport {
        static @Nullable Peer findPeer(@Nullable Object nativeRequest) {
            return nativeRequest instanceof Request request
                    ? fromSocketAddress(request.getConnectionMetaData()
                            .getConnection()
                            .getEndPoint()
                            .getRemoteSocketAddress())
                    : null;
        }
    }

    private static final class NettySupport {
        /** The channel attribute in which Reactor Netty stores the client address from the PROXY protocol. */
        private static final AttributeKey<SocketAddress> PROXY_PROTOCOL_ADDRESS =
                AttributeKey.valueOf("remoteAddressFromProxyProtocol");

        static @Nullable Peer findPeer(Object nativeRequest) {
            if (!(nativeRequest instanceof HttpServerRequest request
                    && nativeRequest instanceof Connection connection)) {
                return null;
            }
            Channel channel = connection.channel();
            // The channel of an HTTP/2 stream is a child of the connection's channel, which has the attribute.
            SocketAddress proxyProtocolAddress = (channel.hasAttr(PROXY_PROTOCOL_ADDRESS) || channel.parent() == null
                            ? channel
                            : channel.parent())
                    .attr(PROXY_PROTOCOL_ADDRESS)
                    .get();
            return fromSocketAddress(
                    proxyProtocolAddress != null ? proxyProtocolAddress : request.connectionRemoteAddress());
        }
    }
}
