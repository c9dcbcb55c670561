package io.ratelimit.benchmarks.overload;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Queue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;

/**
 * A non-blocking HTTP client for loopback, which opens a connection whenever none is idle. It runs on its caller's thread
 * and polls once per millisecond. A client that wakes a thread for each response uses as much of the shared CPU as the server.
 */
final class LoadClient implements AutoCloseable {
    private static final long POLL_INTERVAL_NANOS = 1_000_000;
    private static final long TIMEOUT_NANOS = 2_000_000_000;

    /** One request, from when it is sent until it has a response or has failed. */
    private static final class Exchange {
        final long deadlineNanos = System.nanoTime() + TIMEOUT_NANOS;
        final ResponseParser parser = new ResponseParser();
        final SelectionKey key;
        final ByteBuffer request;
        final IntConsumer statusConsumer;
        boolean isComplete;

        Exchange(SelectionKey key, ByteBuffer request, IntConsumer statusConsumer) {
            this.key = key;
            this.request = request;
            this.statusConsumer = statusConsumer;
        }
    }

    private final Selector selector = Selector.open();
    private final ByteBuffer readBuffer = ByteBuffer.allocate(8192);
    private final Deque<SelectionKey> idleKeys = new ArrayDeque<>();
    private final Queue<Exchange> exchangesByDeadline = new ArrayDeque<>();
    private final InetSocketAddress serverAddress;
    private long nextPollNanos = System.nanoTime();

    LoadClient(int port) throws IOException {
        serverAddress = new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
    }

    /** Starts a GET request. {@code statusConsumer} receives the status, or 0 if the request fails or times out. */
    void sendRequest(String path, String clientAddress, IntConsumer statusConsumer) throws IOException {
        String request =
                "GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Forwarded-For: " + clientAddress + "\r\n\r\n";
        Exchange exchange =
                new Exchange(acquireConnection(), ByteBuffer.wrap(request.getBytes(ISO_8859_1)), statusConsumer);
        exchange.key.attach(exchange);
        exchangesByDeadline.add(exchange);
        advanceExchange(exchange);
    }

    /** Processes responses and timeouts until {@link System#nanoTime} has reached {@code deadlineNanos}. */
    void pollUntil(long deadlineNanos) throws IOException {
        // A caller that is behind its schedule must also receive responses.
        while (System.nanoTime() - deadlineNanos < 0 || System.nanoTime() - nextPollNanos > 0) {
            pollOnce();
        }
    }

    private void pollOnce() throws IOException {
        LockSupport.parkNanos(nextPollNanos - System.nanoTime());
        selector.selectNow(key -> advanceExchange((Exchange) requireNonNull(key.attachment())));
        for (Exchange oldest = exchangesByDeadline.peek();
                oldest != null && (oldest.isComplete || System.nanoTime() - oldest.deadlineNanos > 0);
                oldest = exchangesByDeadline.peek()) {
            exchangesByDeadline.remove();
            if (!oldest.isComplete) {
                completeExchange(oldest, 0, false);
            }
        }
        nextPollNanos = System.nanoTime() + POLL_INTERVAL_NANOS;
    }

    private SelectionKey acquireConnection() throws IOException {
        for (SelectionKey key = idleKeys.pollFirst(); key != null; key = idleKeys.pollFirst()) {
            if (key.isValid()) {
                return key;
            }
        }
        SocketChannel channel = SocketChannel.open();
        // A reset leaves no port in the TIME_WAIT state.
        channel.setOption(StandardSocketOptions.SO_LINGER, 0).configureBlocking(false);
        channel.connect(serverAddress);
        return channel.register(selector, SelectionKey.OP_CONNECT);
    }

    private void advanceExchange(Exchange exchange) {
        SocketChannel channel = (SocketChannel) exchange.key.channel();
        try {
            if (!exchange.request.hasRemaining()) {
                readResponse(exchange, channel);
            } else if (channel.finishConnect()) {
                channel.write(exchange.request);
                exchange.key.interestOps(
                        exchange.request.hasRemaining() ? SelectionKey.OP_WRITE : SelectionKey.OP_READ);
            }
        } catch (IOException e) {
            completeExchange(exchange, 0, false);
        }
    }

    private void readResponse(Exchange exchange, SocketChannel channel) throws IOException {
        int byteCount = channel.read(readBuffer.clear());
        if (byteCount < 0) {
            throw new IOException("The server closed the connection");
        }
        ResponseParser.Response response =
                exchange.parser.appendText(new String(readBuffer.array(), 0, byteCount, ISO_8859_1));
        if (response != null) {
            completeExchange(exchange, response.status(), response.keepsAlive());
        }
    }

    /** The exchange is already complete if the server has closed an idle connection. */
    private void completeExchange(Exchange exchange, int status, boolean keepsAlive) {
        if (!exchange.isComplete) {
            exchange.isComplete = true;
            exchange.statusConsumer.accept(status);
        }
        if (keepsAlive) {
            idleKeys.addFirst(exchange.key);
        } else {
            closeConnection(exchange.key);
        }
    }

    private static void closeConnection(SelectionKey key) {
        try {
            key.channel().close();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Waits until every request has a response or has timed out, and closes the connections. */
    @Override
    public void close() throws IOException {
        while (!exchangesByDeadline.isEmpty()) {
            pollOnce();
        }
        idleKeys.forEach(LoadClient::closeConnection);
        selector.close();
    }
}
