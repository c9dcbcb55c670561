package io.ratelimit.internal.adapter.http.servlet;

import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;

/**
 * Releases a request's concurrency permits just before the last byte of the response is written. A client that knows
 * the content length sends its next request before the filter chain returns, and that request must not be rejected
 * because the permits are still held.
 */
final class PermitReleasingResponse extends HttpServletResponseWrapper {
    private static final Pattern CONTENT_LENGTH_PATTERN = Pattern.compile("\\d{1,18}");

    private final ServletCall call;
    private long contentLength = -1;
    private long writtenBytes;

    PermitReleasingResponse(HttpServletResponse response, ServletCall call) {
        super(response);
        this.call = call;
    }

    @Override
    public void setContentLength(int length) {
        setContentLengthLong(length);
    }

    @Override
    public void setContentLengthLong(long length) {
        super.setContentLengthLong(length);
        contentLength = length;
    }

    @Override
    public void addHeader(String name, String value) {
        super.addHeader(name, value);
        recordContentLength(name, value);
    }

    @Override
    public void setHeader(String name, @Nullable String value) {
        super.setHeader(name, value);
        recordContentLength(name, value);
    }

    private void recordContentLength(String name, @Nullable String value) {
        if (HttpHeaders.CONTENT_LENGTH.equalsIgnoreCase(name)
                && value != null
                && CONTENT_LENGTH_PATTERN.matcher(value).matches()) {
            contentLength = Long.parseLong(value);
        }
    }

    @Override
    public void flushBuffer() throws IOException {
        if (contentLength == 0 || getStatus() == SC_NOT_MODIFIED || getStatus() == SC_NO_CONTENT) {
            releasePermits();
        }
        super.flushBuffer();
    }

    @Override
    public ServletOutputStream getOutputStream() throws IOException {
        ServletOutputStream output = super.getOutputStream();
        return call.isWritingBody() ? new CountingOutputStream(output) : output;
    }

    private void releasePermits() {
        call.releasePermitsAfterBody().join();
    }

    private final class CountingOutputStream extends ServletOutputStream {
        private final ServletOutputStream output;
        private boolean nonBlocking;

        CountingOutputStream(ServletOutputStream output) {
            this.output = output;
        }

        @Override
        public void write(int value) throws IOException {
            if (++writtenBytes == contentLength) {
                releasePermits();
            }
            output.write(value);
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
            // Non-blocking output allows only one write per isReady() call, so its last byte cannot be written
            // separately.
            if (length > 0 && writtenBytes + length == contentLength && !nonBlocking) {
                output.write(bytes, offset, length - 1);
                writtenBytes += length - 1;
                write(bytes[offset + length - 1]);
            } else {
                output.write(bytes, offset, length);
                writtenBytes += length;
            }
        }

        @Override
        public void flush() throws IOException {
            output.flush();
        }

        @Override
        public void close() throws IOException {
            output.close();
        }

        @Override
        public boolean isReady() {
            return output.isReady();
        }

        @Override
        public void setWriteListener(WriteListener listener) {
            nonBlocking = true;
            output.setWriteListener(listener);
        }
    }
}
