package io.ratelimit.autoconfigure;

import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Condition;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.core.type.AnnotatedTypeMetadata;

/**
 * A condition on a boolean property. The property is bound with {@link Binder}, because a string comparison would
 * misinterpret {@code on} and would not report a misspelled value.
 */
abstract class BooleanCondition implements Condition {
    private final String propertyName;
    private final boolean defaultValue;

    BooleanCondition(String propertyName, boolean defaultValue) {
        this.propertyName = propertyName;
        this.defaultValue = defaultValue;
    }

    @Override
    public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
        return Binder.get(context.getEnvironment())
                .bind(propertyName, Boolean.class)
                .orElseGet(() -> defaultValue);
    }

    static final class LimitingEnabled extends BooleanCondition {
        LimitingEnabled() {
            super("ratelimit.enabled", true);
        }
    }

    static final class LimitingDisabled implements Condition {
        @Override
        public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
            return !new LimitingEnabled().matches(context, metadata);
        }
    }

    static final class LoginEnabled extends BooleanCondition {
        LoginEnabled() {
            super("ratelimit.login.enabled", false);
        }
    }

    static final class OverloadEnabled extends BooleanCondition {
        OverloadEnabled() {
            super("ratelimit.overload.enabled", false);
        }
    }

    static final class ApiEnabled extends BooleanCondition {
        ApiEnabled() {
            super("ratelimit.api.enabled", false);
        }
    }

    static final class RejectionHistoryEnabled extends BooleanCondition {
        RejectionHistoryEnabled() {
            super("ratelimit.jdbc.refusal-history", false);
        }
    }
}
