package io.ratelimit.internal.policy.replication;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.zip.DataFormatException;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/**
 * Compresses entry bodies with Deflate, using a few earlier bodies as the preset dictionary. Bodies differ mostly in
 * their ids and timestamps. Not thread-safe.
 */
final class BodyCompressor {
    private static final int DICTIONARY_SAMPLE_COUNT = 3;

    /**
     * The number of bodies that share a dictionary. It is large because a dictionary stays in memory as long as any
     * body that was compressed with it.
     */
    private static final int BODIES_PER_DICTIONARY = 4096;

    private static final int BUFFER_SIZE = 512;

    private final Deflater deflater = new Deflater(Deflater.DEFAULT_COMPRESSION, true);
    private final Deque<String> recentBodies = new ArrayDeque<>();
    private byte[] dictionary = {};
    private long compressedCount;

    /** Returns the dictionary for the next body, after rebuilding it from {@link #recentBodies} if a rebuild is due. */
    byte[] refreshAndGetDictionary() {
        if (compressedCount % BODIES_PER_DICTIONARY == 0 || Long.bitCount(compressedCount) == 1) {
            dictionary = String.join("", recentBodies).getBytes(UTF_8);
        }
        return dictionary;
    }

    byte[] compress(String body, byte[] sharedDictionary, byte[] id) {
        compressedCount++;
        recentBodies.add(body);
        if (recentBodies.size() > DICTIONARY_SAMPLE_COUNT) {
            recentBodies.remove();
        }
        deflater.reset();
        deflater.setDictionary(concatBytes(sharedDictionary, id));
        deflater.setInput(body.getBytes(UTF_8));
        deflater.finish();
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        byte[] buffer = new byte[BUFFER_SIZE];
        while (!deflater.finished()) {
            output.write(buffer, 0, deflater.deflate(buffer));
        }
        return output.toByteArray();
    }

    /** Decompresses a body that {@link #compress} produced. This method is thread-safe. */
    static String decompress(byte[] compressedBody, byte[] sharedDictionary, byte[] id) {
        Inflater inflater = new Inflater(true);
        try {
            inflater.setDictionary(concatBytes(sharedDictionary, id));
            inflater.setInput(compressedBody);
            ByteArrayOutputStream output = new ByteArrayOutputStream(BUFFER_SIZE);
            byte[] buffer = new byte[BUFFER_SIZE];
            for (int byteCount = inflater.inflate(buffer); byteCount > 0; byteCount = inflater.inflate(buffer)) {
                output.write(buffer, 0, byteCount);
            }
            return output.toString(UTF_8);
        } catch (DataFormatException e) {
            throw new IllegalStateException(e);
        } finally {
            inflater.end();
        }
    }

    private static byte[] concatBytes(byte[] first, byte[] second) {
        byte[] combined = Arrays.copyOf(first, first.length + second.length);
        System.arraycopy(second, 0, combined, first.length, second.length);
        return combined;
    }
}
