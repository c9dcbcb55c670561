package io.ratelimit.internal.platform.boot;

import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.TypeReference;
import org.springframework.util.ClassUtils;

/** Registers the reflection and proxy hints that this package needs under Spring AOT. */
public final class BootHints {
    /** The category for access to a class's declared fields, whose name depends on the Spring Framework version. */
    public static final MemberCategory DECLARED_FIELDS_CATEGORY = Stream.of(MemberCategory.values())
                    .anyMatch(category -> category.name().equals("ACCESS_DECLARED_FIELDS"))
            ? MemberCategory.ACCESS_DECLARED_FIELDS
            : MemberCategory.valueOf("DECLARED_FIELDS");

    private BootHints() {}

    public static void registerHints(RuntimeHints hints, @Nullable ClassLoader classLoader) {
        Stream.concat(
                        Stream.of(BootTypes.values())
                                .map(BootTypes::getClassNames)
                                .flatMap(List::stream),
                        Stream.of(
                                Boot3Health.INDICATOR_CLASS_NAME,
                                Boot3Health.HEALTH_CLASS_NAME,
                                Boot3Health.HEALTH_CLASS_NAME + "$Builder"))
                .forEach(className -> hints.reflection()
                        .registerTypeIfPresent(classLoader, className, MemberCategory.INVOKE_PUBLIC_METHODS));
        hints.reflection().registerTypeIfPresent(classLoader, VersionCheck.JACKSON_2_21_CLASS_NAME);
        BootCustomizers.findCustomizerTypes().forEach(hints.proxies()::registerJdkProxy);
        if (ClassUtils.isPresent(Boot3Health.INDICATOR_CLASS_NAME, classLoader)) {
            hints.proxies().registerJdkProxy(TypeReference.of(Boot3Health.INDICATOR_CLASS_NAME));
        }
    }
}
