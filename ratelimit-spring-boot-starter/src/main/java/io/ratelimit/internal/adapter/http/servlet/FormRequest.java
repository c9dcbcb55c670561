package io.ratelimit.internal.adapter.http.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import jakarta.servlet.ReadListener;
import jakarta.servlet.ServletInputStream;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.URLDecoder;
import java.nio.charset.Charset;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MultiValueMap;
import org.springframework.util.StringUtils;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;

/**
 * A request wrapper that allows limits to read form parameters without consuming the body. A servlet container provides
 * either the parameters or the body, but not both. When a limit reads a parameter that is not in the query string, this
 * wrapper buffers the body and serves both from the buffer.
 */
final class FormRequest extends HttpServletRequestWrapper {

    private static final int MAX_FIELDS = 10_000;

    private final int maxBytes;
    private boolean bodyConsumed;
    private @Nullable ServletInputStream replayStream;
    private @Nullable BufferedReader replayReader;
    private MultiValueMap<String, String> formFields = new LinkedMultiValueMap<>();

    FormRequest(HttpServletRequest request, int maxBytes) {
        super(request);
        this.maxBytes = maxBytes;
    }

    /**
     * Binds this wrapper to the current thread in {@link RequestContextHolder}, because the original request lacks the
     * form fields after the body is buffered. Returns an action that restores the previous binding.
     */
    Runnable bindToCurrentThread(HttpServletResponse response) {
        RequestAttributes previousAttributes = RequestContextHolder.getRequestAttributes();
        ServletRequestAttributes formAttributes = new ServletRequestAttributes(this, response);
        RequestContextHolder.setRequestAttributes(formAttributes);
        return () -> {
            RequestContextHolder.setRequestAttributes(previousAttributes);
            formAttributes.requestCompleted();
        };
    }

    /** Returns the query or form parameter {@code name}, and keeps the body readable for the application. */
    synchronized @Nullable String peekParameter(String name) {
        String queryValue =
                parseForm(requireNonNullElse(getQueryString(), ""), UTF_8).getFirst(name);
        if (queryValue != null) {
            return queryValue;
        }
        if (!bodyConsumed && getContentLengthLong() <= maxBytes) {
            bodyConsumed = true;
            copyBody();
        }
        return getParameter(name);
    }

    private void copyBody() {
        try {
            // If the container has already parsed the form, the stream is empty and the container provides the
            // parameters.
            ServletInputStream originalStream = super.getInputStream();
            byte[] body = originalStream.readNBytes(maxBytes + 1);
            replayStream = new ReplayInputStream(new ByteArrayInputStream(body), originalStream);
            Assert.isTrue(body.length <= maxBytes, () -> "The form body exceeds " + maxBytes + " bytes");
            formFields = parseForm(new String(body, resolveCharset()), resolveCharset());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private Charset resolveCharset() {
        return Charset.forName(requireNonNullElse(getCharacterEncoding(), "UTF-8"));
    }

    private static MultiValueMap<String, String> parseForm(String encodedForm, Charset charset) {
        String[] pairs = encodedForm.split("&", MAX_FIELDS + 1);
        Assert.isTrue(pairs.length <= MAX_FIELDS, "The form has more than " + MAX_FIELDS + " fields");
        MultiValueMap<String, String> formFields = new LinkedMultiValueMap<>();
        for (String pair : pairs) {
            String[] nameAndValue = pair.split("=", 2);
            if (!pair.isEmpty()) {
                formFields.add(
                        URLDecoder.decode(nameAndValue[0], charset),
                        nameAndValue.length == 1 ? "" : URLDecoder.decode(nameAndValue[1], charset));
            }
        }
        return formFields;
    }

    @Override
    public synchronized ServletInputStream getInputStream() throws IOException {
        bodyConsumed = true;
        return replayStream != null ? replayStream : super.getInputStream();
    }

    @Override
    public synchronized BufferedReader getReader() throws IOException {
        bodyConsumed = true;
        if (replayReader == null && replayStream != null) {
            replayReader = new BufferedReader(new InputStreamReader(replayStream, resolveCharset()));
        }
        return replayReader != null ? replayReader : super.getReader();
    }

    @Override
    public @Nullable String getParameter(String name) {
        String containerValue = super.getParameter(name);
        return containerValue != null ? containerValue : formFields.getFirst(name);
    }

    @Override
    public String @Nullable [] getParameterValues(String name) {
        List<String> formValues = formFields.get(name);
        return formValues == null
                ? super.getParameterValues(name)
                : StringUtils.concatenateStringArrays(
                        super.getParameterValues(name), formValues.toArray(String[]::new));
    }

    @Override
    public Map<String, String[]> getParameterMap() {
        Map<String, String[]> parameters = new LinkedHashMap<>(super.getParameterMap());
        formFields.keySet().forEach(name -> parameters.put(name, requireNonNull(getParameterValues(name))));
        return Collections.unmodifiableMap(parameters);
    }

    @Override
    public Enumeration<String> getParameterNames() {
        return Collections.enumeration(getParameterMap().keySet());
    }

    /** A stream that returns the buffered bytes, followed by the unread remainder of an oversized form. */
    private static final class ReplayInputStream extends ServletInputStream {
        private final ByteArrayInputStream bufferedStream;
        private final ServletInputStream remainingStream;

        ReplayInputStream(ByteArrayInputStream bufferedStream, ServletInputStream remainingStream) {
            this.bufferedStream = bufferedStream;
            this.remainingStream = remainingStream;
        }

        @Override
        public int read() throws IOException {
            return bufferedStream.available() > 0 ? bufferedStream.read() : remainingStream.read();
        }

        @Override
        public int read(byte[] buffer, int offset, int length) throws IOException {
            return bufferedStream.available() > 0
                    ? bufferedStream.read(buffer, offset, length)
                    : remainingStream.read(buffer, offset, length);
        }

        @Override
        public boolean isFinished() {
            return bufferedStream.available() == 0 && remainingStream.isFinished();
        }

        @Override
        public boolean isReady() {
            return true;
        }

        @Override
        public void setReadListener(ReadListener listener) {
            try {
                listener.onDataAvailable();
                listener.onAllDataRead();
            } catch (IOException e) {
                listener.onError(e);
            }
        }
    }
}
