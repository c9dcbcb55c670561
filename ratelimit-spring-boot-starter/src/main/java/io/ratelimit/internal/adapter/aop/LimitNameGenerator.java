package io.ratelimit.internal.adapter.aop;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.config.Names;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.springframework.util.ClassUtils;
import org.springframework.util.DigestUtils;

/**
 * Generates limit names for annotations that have no {@code name}. Each annotation gets the shortest candidate name
 * that does not collide with the name of another limit.
 */
final class LimitNameGenerator {

    private static final List<Function<AnnotationUsage, String>> NAMING_STRATEGIES = List.of(
            usage -> buildName(ClassUtils.getShortName(usage.owner()), usage, false),
            usage -> buildName(ClassUtils.getShortName(usage.owner()), usage, true),
            usage -> buildName(usage.owner().getName(), usage, true),
            usage -> "limit-"
                    + DigestUtils.md5DigestAsHex(
                            (usage.owner().getName() + usage.method() + usage.ordinal()).getBytes(UTF_8)));

    private LimitNameGenerator() {}

    /**
     * Returns a unique name for each of {@code unnamedUsages}.
     *
     * @param existingNames the canonical form of every name that is already in use
     */
    static Map<AnnotationUsage, String> generateNames(
            Collection<AnnotationUsage> unnamedUsages, Set<String> existingNames) {
        Map<AnnotationUsage, String> names = new HashMap<>();
        Set<String> usedNames = new HashSet<>(existingNames);
        for (Function<AnnotationUsage, String> namingStrategy : NAMING_STRATEGIES) {
            Map<String, List<AnnotationUsage>> usagesByName = unnamedUsages.stream()
                    .filter(usage -> !names.containsKey(usage))
                    .collect(Collectors.groupingBy(namingStrategy.andThen(Names::canonicalizeName)));
            usagesByName.forEach((canonicalName, matchingUsages) -> {
                String name = namingStrategy.apply(matchingUsages.getFirst());
                if (matchingUsages.size() == 1 && name.length() <= Names.MAX_LENGTH && usedNames.add(canonicalName)) {
                    names.put(matchingUsages.getFirst(), name);
                }
            });
        }
        return names;
    }

    private static String buildName(String ownerName, AnnotationUsage usage, boolean includeParameters) {
        Method method = usage.method();
        return Names.toKebabCase(ownerName
                + (method == null ? "" : " " + AnnotationUsage.getSourceName(method))
                + (method != null && includeParameters
                        ? " " + AnnotationUsage.formatParameterTypes(method).replace("[]", " array")
                        : "")
                + (usage.ordinal() > 1 ? " " + usage.ordinal() : ""));
    }
}
