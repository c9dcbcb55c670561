package io.ratelimit.internal.adapter.outbound.client;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;

/**
 * A response body that releases the concurrency permits of its call at the end of the stream, or when the stream is
 * closed.
 */
final class ReleasingInputStream extends FilterInputStream {
    private final Runnable releaseAction;

    ReleasingInputStream(InputStream body, Runnable releaseAction) {
        super(body);
        this.releaseAction = releaseAction;
    }

    @Override
    public int read() throws IOException {
        return releaseAtEndOfStream(super.read());
    }

    @Override
    public int read(byte[] buffer, int offset, int length) throws IOException {
        return releaseAtEndOfStream(super.read(buffer, offset, length));
    }

    private int releaseAtEndOfStream(int readResult) {
        if (readResult < 0) {
            releaseAction.run();
        }
        return readResult;
    }

    @Override
    public void close() throws IOException {
        try {
            super.close();
        } finally {
            releaseAction.run();
        }
    }
}
