package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.springframework.core.io.ClassPathResource;
import org.springframework.data.redis.core.script.DigestUtils;

/** A Lua script that is loaded from the class path. The script must return an array. */
public final class Script {

    final byte[] source;
    final String sha1Digest;

    public Script(Class<?> relativeToClass, String resourceName) {
        try {
            source = new ClassPathResource(resourceName, relativeToClass).getContentAsByteArray();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        sha1Digest = DigestUtils.sha1DigestAsHex(new String(source, UTF_8));
    }
}
