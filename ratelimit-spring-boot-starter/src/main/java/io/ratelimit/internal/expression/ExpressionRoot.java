package io.ratelimit.internal.expression;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import inet.ipaddr.IPAddress;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.platform.net.Addresses;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpEntity;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/** The root object of every expression. It is public so that SpEL can compile calls to it. */
public final class ExpressionRoot {

    private static final LoadingCache<String, Optional<IPAddress>> CIDR_BLOCK_CACHE = Caffeine.newBuilder()
            .maximumSize(10_000)
            .executor(Runnable::run)
            .build(text -> Optional.ofNullable(Addresses.parseCidrBlock(text)));

    static final boolean SPRING_WEB_PRESENT =
            ClassUtils.isPresent("org.springframework.http.HttpEntity", ExpressionRoot.class.getClassLoader());

    private final CallContext call;
    private final Variables.@Nullable EvaluationPhase phase;

    private final @Nullable UnaryOperator<@Nullable String> pathVariables;

    ExpressionRoot(Variables variables) {
        this.call = variables.call();
        this.phase = variables.phase();
        this.pathVariables = variables.pathVariables();
    }

    public @Nullable String getIp() {
        return call.getIp();
    }

    public @Nullable String getAddress() {
        return call.getAddress();
    }

    /**
     * Returns whether the client's exact address is in any of the CIDR {@code blocks}. Each element may be a
     * comma-separated list, such as the value of a placeholder.
     */
    public boolean ipIn(String... blocks) {
        String addressText = call.getAddress();
        IPAddress address =
                addressText == null ? null : CIDR_BLOCK_CACHE.get(addressText).orElse(null);
        for (String blockList : blocks) {
            List<IPAddress> parsedBlocks = parseCidrBlocks(blockList);
            if (parsedBlocks == null) {
                throw new IllegalArgumentException("An argument of ipIn() is not an address or a CIDR block");
            }
            if (address != null && parsedBlocks.stream().anyMatch(block -> block.contains(address))) {
                return true;
            }
        }
        return false;
    }

    /** Parses a comma-separated list of CIDR blocks. Returns null if any block is malformed. */
    static @Nullable List<IPAddress> parseCidrBlocks(String blockList) {
        String[] blockTexts = StringUtils.tokenizeToStringArray(blockList, ",");
        List<IPAddress> blocks = Stream.of(blockTexts)
                .flatMap(text -> CIDR_BLOCK_CACHE.get(text).stream())
                .toList();
        return blocks.size() == blockTexts.length ? blocks : null;
    }

    /** Returns whether the request's path matches any of {@code patterns}. Returns false outside an HTTP request. */
    public boolean pathIn(String... patterns) {
        for (String pattern : patterns) {
            if (call.matchesPath(pattern)) {
                return true;
            }
        }
        return false;
    }

    public @Nullable String getUser() {
        return call.getIdentity().getName();
    }

    public @Nullable String getCaller() {
        return call.getCaller();
    }

    public String getAll() {
        return BucketKey.ALL;
    }

    public @Nullable Object getAuthentication() {
        return call.getIdentity().getAuthentication();
    }

    public @Nullable Object getRequest() {
        return call.getRequest();
    }

    public int getStatus() {
        return call.getResponseStatus();
    }

    public @Nullable String header(String name) {
        return call.getHeader(name);
    }

    public @Nullable String requestHeader(String name) {
        return call.getHeader(name);
    }

    /**
     * Returns the header {@code name} of the {@code HttpEntity} that the method returned, or otherwise of the HTTP
     * response.
     */
    public @Nullable String responseHeader(String name) {
        if (SPRING_WEB_PRESENT && phase != null && phase.result() instanceof HttpEntity<?> entity) {
            return entity.getHeaders().getFirst(name);
        }
        return call.getResponseHeader(name);
    }

    /**
     * Returns the request parameter {@code name}. The value is trimmed, as Spring Security trims a user name, so that
     * added whitespace does not create a new key.
     */
    public @Nullable String param(String name) {
        String value = call.getParameter(name);
        return value == null ? null : value.trim();
    }

    public @Nullable String pathVariable(String name) {
        return pathVariables == null ? call.getPathVariable(name) : pathVariables.apply(name);
    }

    public boolean hasRole(String role) {
        return call.getIdentity().hasRole(role);
    }
}
