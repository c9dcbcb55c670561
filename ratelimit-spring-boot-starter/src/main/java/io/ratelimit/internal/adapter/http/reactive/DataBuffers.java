package io.ratelimit.internal.adapter.http.reactive;

import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;

/** Converts the buffers of a WebFlux body to bytes. */
public final class DataBuffers {
    private DataBuffers() {}

    /** Returns the readable bytes of {@code buffer}, and releases the buffer. */
    public static byte[] readBytesAndRelease(DataBuffer buffer) {
        byte[] bytes = new byte[buffer.readableByteCount()];
        DataBufferUtils.release(buffer.read(bytes));
        return bytes;
    }
}
