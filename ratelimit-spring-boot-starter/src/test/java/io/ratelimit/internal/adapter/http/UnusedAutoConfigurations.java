package io.ratelimit.internal.adapter.http;

import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.context.annotation.ImportCandidates;

/** Lists the auto-configurations that a test application does not need. Excluding them reduces startup time. */
public final class UnusedAutoConfigurations {
    private static final List<String> CANDIDATES =
            ImportCandidates.load(AutoConfiguration.class, null).getCandidates();

    /**
     * Maps a package pattern to a trigger pattern. The auto-configurations in the matching packages are included only
     * if a property or a class name of the application matches the trigger pattern.
     */
    private static final Map<Pattern, Pattern> TRIGGERS_BY_PACKAGE = Map.of(
            Pattern.compile("boot\\.(actuate|health|micrometer)\\."), Pattern.compile("management\\.|hosts|gateway"),
            Pattern.compile("boot\\.(jdbc|transaction|persistence)\\."), Pattern.compile("jdbc|datasource"),
            Pattern.compile("boot\\.data\\."), Pattern.compile("redis"),
            Pattern.compile("boot\\.(graphql|websocket)\\."), Pattern.compile("GraphQl|Stomp"),
            Pattern.compile("boot\\.(restclient|webclient|http\\.client)\\."), Pattern.compile("hosts|gateway"),
            Pattern.compile("boot\\.mustache\\."), Pattern.compile("mustache"),
            Pattern.compile("cloud\\.autoconfigure\\."), Pattern.compile("gateway|Refresh"),
            Pattern.compile("org\\.springdoc\\."), Pattern.compile("springdoc"));

    private UnusedAutoConfigurations() {}

    /** Returns a {@code spring.autoconfigure.exclude} property that lists the unused auto-configurations. */
    public static String toProperty(boolean securityEnabled, List<Class<?>> classes, List<String> properties) {
        String applicationDescription = classes + " " + properties;
        return CANDIDATES.stream()
                .filter(className -> isUnused(className, applicationDescription)
                        || (!securityEnabled && className.startsWith("org.springframework.boot.security.")))
                .collect(Collectors.joining(",", "spring.autoconfigure.exclude=", ""));
    }

    private static boolean isUnused(String className, String applicationDescription) {
        return TRIGGERS_BY_PACKAGE.entrySet().stream()
                .anyMatch(group -> group.getKey().matcher(className).find()
                        && !group.getValue().matcher(applicationDescription).find());
    }
}
