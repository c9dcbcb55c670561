package io.ratelimit.internal.model;

import com.fasterxml.jackson.annotation.JsonValue;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import java.io.Serializable;
import java.util.HexFormat;
import java.util.regex.Pattern;

/** Identifies a bucket without revealing its key. The string form has 32 hexadecimal digits. */
public record BucketId(long highBits, long lowBits) implements Serializable {

    private static final Pattern HEX_PATTERN = Pattern.compile("[0-9a-fA-F]{32}");

    public static boolean isValid(String text) {
        return HEX_PATTERN.matcher(text).matches();
    }

    public static BucketId parse(ConfigValue idValue) {
        if (!isValid(idValue.text())) {
            // The message omits the value, which may be a key that was passed by mistake.
            throw new InvalidLimitException(
                    idValue.origin(),
                    "is not a bucket ID",
                    "Use the 32 hexadecimal digits from the body of a 429 response");
        }
        return new BucketId(
                HexFormat.fromHexDigitsToLong(idValue.text(), 0, 16),
                HexFormat.fromHexDigitsToLong(idValue.text(), 16, 32));
    }

    @JsonValue
    @Override
    public String toString() {
        return HexFormat.of().toHexDigits(highBits) + HexFormat.of().toHexDigits(lowBits);
    }
}
