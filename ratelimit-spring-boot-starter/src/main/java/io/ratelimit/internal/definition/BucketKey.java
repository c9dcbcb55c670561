package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.model.BucketId;
import java.io.Serializable;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Identifies one bucket of one limit. Instances are immutable. The ID is computed lazily, because most calls do not
 * need it.
 */
public final class BucketKey implements Serializable {
    /** The key of the global bucket. */
    public static final String ALL = "all";

    private static final long serialVersionUID = 1;
    private static final int MAX_UNHASHED_KEY_LENGTH = 64;

    private final transient Limit limit;
    private final transient @Nullable String text;
    private final transient boolean keyless;
    private transient @Nullable BucketId id;

    private BucketKey(Limit limit, @Nullable String text, boolean keyless, @Nullable BucketId id) {
        this.limit = limit;
        this.text = text;
        this.keyless = keyless;
        this.id = id;
    }

    /**
     * Creates a bucket key from the canonical text {@code key}. If {@code key} is null, the result identifies the
     * default bucket of {@code call}, which no explicit key can select.
     */
    public static BucketKey of(Limit limit, @Nullable String key, CallContext call) {
        return new BucketKey(
                limit, key != null ? key : requireNonNullElse(call.getDefaultKey(), ""), key == null, null);
    }

    public static BucketKey of(Limit limit, BucketId id) {
        return new BucketKey(limit, null, false, id);
    }

    /** Creates the key of an additional per-caller bucket that is reserved for {@code purpose}. */
    public static BucketKey ofPurpose(Limit limit, String purpose, CallContext call) {
        return new BucketKey(limit, purpose + " " + call.getCaller(), true, null);
    }

    public Limit getLimit() {
        return limit;
    }

    /**
     * Returns the key's canonical text, which may be a secret. Returns null if the call had no key, or if only the ID
     * is known.
     */
    public @Nullable String getText() {
        return keyless ? null : text;
    }

    public BucketId getId() {
        BucketId cachedId = id;
        if (cachedId == null) {
            cachedId = limit.computeBucketId(requireNonNull(text), keyless);
            id = cachedId;
        }
        return cachedId;
    }

    /** Returns the bucket's ID under each previous key secret, followed by its current ID. */
    public List<BucketId> getAllIds() {
        return text == null
                ? limit.getOverrides().getKnownIds(getId())
                : limit.getIdGenerator().computeAllIds(limit.getName(), text, keyless);
    }

    /**
     * Returns the value that identifies the bucket in memory: the text of a short key, which avoids hashing, and
     * otherwise the ID.
     */
    public Object getLookupKey() {
        return text != null && !keyless && text.length() <= MAX_UNHASHED_KEY_LENGTH ? text : getId();
    }

    /**
     * Returns whether only the ID is known. The bucket may then be stored under a different
     * {@link #getLookupKey lookup key}.
     */
    public boolean isIdOnly() {
        return text == null;
    }

    public boolean isSameBucket(BucketKey other) {
        return limit == other.limit
                && (limit.getDefinition().quota().isAdaptive() || getLookupKey().equals(other.getLookupKey()));
    }

    public boolean isGlobal() {
        return (keyless ? "" : ALL).equals(text)
                || limit.getBindings().stream()
                        .anyMatch(binding -> binding.constantKey() != null
                                && binding.constantKey().equals(getText()))
                || (!limit.getBindings().isEmpty()
                        && limit.getBindings().stream().allMatch(Limit.BindingDescriptor::hasGlobalBucket));
    }

    /** Serializes only the ID, so that the key text never leaves this process. */
    private Object writeReplace() {
        return getId();
    }

    @Override
    public String toString() {
        return getId().toString();
    }
}
