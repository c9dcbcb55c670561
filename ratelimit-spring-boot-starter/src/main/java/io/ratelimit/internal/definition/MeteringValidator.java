package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.ConfigValue;

/** Rejects soft mode and thresholds where they cannot work. */
final class MeteringValidator {
    private MeteringValidator() {}

    static void validateDeclaration(Declaration declaration, LimitDefinition definition) {
        if (definition.quota().isSoft()) {
            definition.validateSoftMode(requireNonNull(declaration.getValue(Attribute.MODE)));
        }
        ConfigValue thresholdsValue = declaration.getValue(Attribute.THRESHOLDS);
        if (thresholdsValue != null && !definition.quota().window().isCalendar()) {
            throw thresholdsValue.createInvalidException(
                    "but thresholds need a calendar or lifetime window",
                    "Remove thresholds, or set window to day, week, month, year or lifetime");
        }
        if (thresholdsValue != null && definition.prefetchEnabled()) {
            throw thresholdsValue.createInvalidException(
                    "but the limit has prefetch, which counts permits before they are used",
                    "Remove thresholds, or use tolerance instead of prefetch");
        }
    }
}
