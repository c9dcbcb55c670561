package io.ratelimit.internal.definition;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.model.BucketId;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/**
 * Computes bucket IDs: the first 128 bits of the SHA-256 hash, or of the HMAC-SHA256 if there is a secret, of the limit
 * name, a marker byte and the key.
 */
public final class BucketIdGenerator {
    private static final String HMAC_ALGORITHM = "HmacSHA256";

    /**
     * One {@code Mac} or {@code MessageDigest} per thread, because creating or cloning one costs more than hashing a
     * key.
     */
    @SuppressWarnings("ThreadLocalUsage") // Each application has its own secret.
    private final ThreadLocal<Object> hashers;

    private final boolean hasSecret;
    private final boolean rotating;
    private final List<BucketIdGenerator> previousGenerators = new ArrayList<>();

    public BucketIdGenerator(@Nullable String secret) {
        this(secret, List.of());
    }

    /**
     * Creates a generator for {@code secret}, or for unkeyed hashes if {@code secret} is null.
     *
     * @param previousSecrets the secrets under which stored overrides may have been created. If {@code secret} is set,
     *     the unkeyed hash also counts as a previous secret.
     */
    public BucketIdGenerator(@Nullable String secret, List<String> previousSecrets) {
        this.hashers = ThreadLocal.withInitial(() -> createHasher(secret));
        this.hasSecret = secret != null;
        this.rotating = previousSecrets.stream().anyMatch(StringUtils::hasText);
        if (secret != null) {
            previousGenerators.add(new BucketIdGenerator(null));
        }
        previousSecrets.stream()
                .filter(StringUtils::hasText)
                .forEach(previousSecret -> previousGenerators.add(new BucketIdGenerator(previousSecret)));
    }

    /** Returns whether IDs are computed with a secret, so that a key cannot be recovered from its ID by guessing. */
    public boolean hasSecret() {
        return hasSecret;
    }

    /** Returns whether a key may have had a different ID under a previous secret, or before a secret was set. */
    public boolean hasPreviousSecrets() {
        return !previousGenerators.isEmpty();
    }

    /** Returns whether {@code previous-key-secrets} lists a secret. */
    public boolean isRotating() {
        return rotating;
    }

    /**
     * Returns a fingerprint of the secret, which reveals no more than a bucket ID does. The fingerprint is computed
     * with an empty limit name, which no real limit has.
     */
    public String getSecretId() {
        return computeId("", "key-secret", false).toString().substring(0, 16);
    }

    public boolean isKnownSecretId(String secretId) {
        return getSecretId().equals(secretId)
                || previousGenerators.stream()
                        .anyMatch(generator -> generator.getSecretId().equals(secretId));
    }

    /**
     * Returns whether an ID that was stored under {@code secretId} may differ from the key's current ID.
     * {@code secretId} is null if it is unknown. During a rotation the result is always true, because an instance that
     * still has the old secret may have stored the ID.
     */
    public boolean mayBePreviousSecret(@Nullable String secretId) {
        return !previousGenerators.isEmpty() && (rotating || !getSecretId().equals(secretId));
    }

    /** Returns the IDs of {@code key} under each previous secret, followed by its ID under the current secret. */
    List<BucketId> computeAllIds(String limitName, String key, boolean keyless) {
        return Stream.concat(previousGenerators.stream(), Stream.of(this))
                .map(generator -> generator.computeId(limitName, key, keyless))
                .toList();
    }

    private static Object createHasher(@Nullable String secret) {
        try {
            if (secret == null) {
                return MessageDigest.getInstance("SHA-256");
            }
            Mac mac = Mac.getInstance(HMAC_ALGORITHM);
            mac.init(new SecretKeySpec(secret.getBytes(UTF_8), HMAC_ALGORITHM));
            return mac;
        } catch (GeneralSecurityException e) {
            throw new IllegalStateException(e);
        }
    }

    /**
     * Computes a bucket ID. The marker byte differs if {@code keyless} is true, so that no explicit key can select the
     * bucket of a caller without a key.
     */
    BucketId computeId(String limitName, String key, boolean keyless) {
        byte[] input = (limitName + (keyless ? '\1' : '\0') + key).getBytes(UTF_8);
        Object hasher = hashers.get();
        ByteBuffer digestBuffer = ByteBuffer.wrap(
                hasher instanceof Mac mac ? mac.doFinal(input) : ((MessageDigest) hasher).digest(input));
        return new BucketId(digestBuffer.getLong(), digestBuffer.getLong());
    }
}
