package io.ratelimit.benchmarks.driver;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.Serializable;
import java.util.Base64;
import org.springframework.util.SerializationUtils;

/** Encodes jobs and samples as lines of text. A prefix distinguishes these lines from the JVM's other output. */
public final class MessageCodec {

    private static final String MESSAGE_PREFIX = "message ";

    private MessageCodec() {}

    public static boolean isMessage(String line) {
        return line.startsWith(MESSAGE_PREFIX);
    }

    public static String encode(Serializable message) {
        return MESSAGE_PREFIX + Base64.getEncoder().encodeToString(SerializationUtils.serialize(message));
    }

    public static <T> T decode(String line, Class<T> type) throws IOException {
        byte[] bytes = Base64.getDecoder().decode(line.substring(MESSAGE_PREFIX.length()));
        try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(bytes))) {
            return type.cast(in.readObject());
        } catch (ClassNotFoundException e) {
            throw new IOException(e);
        }
    }
}
