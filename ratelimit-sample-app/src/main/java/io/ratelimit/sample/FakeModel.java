package io.ratelimit.sample;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.springframework.stereotype.Component;

/** A stub for a language model. It streams the prompt five times, one word at a time. */
@Component
final class FakeModel {

    private static final int REPEAT_COUNT = 5;
    private static final long NANOS_PER_TOKEN = 20_000_000;

    /**
     * Writes the response to {@code out}, and returns the number of tokens used. Each word of the prompt and of the
     * response counts as one token.
     */
    long streamResponse(String prompt, int maxTokens, OutputStream out) throws IOException {
        List<String> words = List.of(prompt.strip().split("\\s+", -1));
        int writtenCount = 0;
        for (; writtenCount < Math.min(maxTokens, REPEAT_COUNT * words.size()); writtenCount++) {
            LockSupport.parkNanos(NANOS_PER_TOKEN);
            out.write((words.get(writtenCount % words.size()) + " ").getBytes(UTF_8));
            out.flush();
        }
        return (long) words.size() + writtenCount;
    }
}
