package io.ratelimit.internal.policy.replication;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Retention;

/**
 * The in-memory form of an {@link Entry}, compressed to about a third of its size. Immutable, and compared by identity.
 */
public final class PackedEntry {
    private final byte[] idBytes;
    private final Entry.Kind kind;
    private final long version;
    private final long expiresAtMillis;
    private final byte[] dictionary;
    private final byte[] compressedBody;

    PackedEntry(Entry entry, long expiresAtMillis, BodyCompressor compressor) {
        this.idBytes = entry.id().getBytes(UTF_8);
        this.kind = entry.kind();
        this.version = entry.version();
        this.expiresAtMillis = expiresAtMillis;
        this.dictionary = compressor.refreshAndGetDictionary();
        this.compressedBody = compressor.compress(entry.body(), dictionary, idBytes);
    }

    public String getId() {
        return new String(idBytes, UTF_8);
    }

    public Entry.Kind getKind() {
        return kind;
    }

    /** Returns the entry's {@link Retention#expiresAtMillis}. */
    public long getExpiresAtMillis() {
        return expiresAtMillis;
    }

    public Entry toEntry() {
        return new Entry(getId(), kind, version, BodyCompressor.decompress(compressedBody, dictionary, idBytes));
    }

    byte[] getIdBytes() {
        return idBytes;
    }

    long getVersion() {
        return version;
    }
}
