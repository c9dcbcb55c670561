package io.ratelimit.autoconfigure;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.properties.ConfiguredLimits;
import java.util.List;
import java.util.Map;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;

/** Declares the built-in limit {@code overload}, if {@code ratelimit.overload.enabled} is true. */
@Configuration(proxyBeanMethods = false)
@Conditional(BooleanCondition.OverloadEnabled.class)
final class OverloadConfiguration {
    private static final String ORIGIN = "ratelimit.overload.enabled";

    @Bean("io.ratelimit.overloadDeclaration")
    ConfiguredLimits.BuiltInLimits overloadDeclaration() {
        Map<Attribute, ConfigValue> attributes = Map.of(
                Attribute.ALGORITHM, new ConfigValue("adaptive", ORIGIN),
                Attribute.KEY, new ConfigValue(BucketKey.ALL, ORIGIN),
                Attribute.SHARE_BY, new ConfigValue("caller", ORIGIN),
                Attribute.MAX_WAIT, new ConfigValue("250ms", ORIGIN));
        Declaration.Route route = new Declaration.Route(List.of(new ConfigValue("/**", ORIGIN)), List.of(), List.of());
        return new ConfiguredLimits.BuiltInLimits(List.of(new Declaration(
                LimitRegistry.OVERLOAD, "ratelimit.limits." + LimitRegistry.OVERLOAD, attributes, Map.of(), route)));
    }
}
