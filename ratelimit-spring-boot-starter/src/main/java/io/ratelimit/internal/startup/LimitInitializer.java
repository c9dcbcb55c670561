package io.ratelimit.internal.startup;

import io.ratelimit.RateLimiter;
import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.plan.LimitBinder;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.expression.ExpressionParser;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.core.env.Environment;

/** Validates every limit after all singletons are instantiated, and before the server accepts requests. */
public record LimitInitializer(
        LimitRegistry limits,
        LimitedMethodRegistry methodRegistry,
        ExpressionParser expressionParser,
        BucketStoreFactory storeFactory,
        ObjectProvider<LimitBinder> limitBinders,
        ObjectProvider<StartupStep> startupSteps,
        Environment environment)
        implements SmartInitializingSingleton {

    /** An initialization step that runs after the limits are validated and the stores are started. */
    public interface StartupStep extends Runnable {}

    /** A property that the test kit sets in a test slice, which may lack beans that the configuration refers to. */
    private static final String TEST_SLICE_PROPERTY = "io.ratelimit.test.slice";

    private static final Logger log = LoggerFactory.getLogger(RateLimiter.class);

    @Override
    public void afterSingletonsInstantiated() {
        validateLimits(limits, methodRegistry);
        MisspellingReporter.reportSimilarNames(limits);
        MisspellingReporter.reportSimilarPrefixes(environment);
        storeFactory.start();
        startupSteps.orderedStream().forEach(StartupStep::run);
        log.info(
                "Rate limiting is on: store={} limits={}",
                Names.formatEnum(storeFactory.getRoutingStore().getDefaultStoreType()),
                limits.getLimits().size());
    }

    void validateLimits(LimitRegistry limitRegistry, LimitedMethodRegistry annotatedMethods) {
        boolean isTestSlice = environment.containsProperty(TEST_SLICE_PROPERTY);
        limitRegistry.verifyDeclarations(declaration -> !isTestSlice
                || declaration
                        .getValue(Attribute.ALGORITHM, ConfigValue::text, "")
                        .equalsIgnoreCase("adaptive")
                || (declaration.getValue(Attribute.LIMIT) != null
                        && (declaration.getValue(Attribute.WINDOW) != null
                                || declaration
                                        .getValue(Attribute.ALGORITHM, ConfigValue::text, "")
                                        .equalsIgnoreCase("concurrency"))));
        annotatedMethods.validateMethods();
        limitBinders.forEach(limitBinder -> limitBinder.bindLimits(limitRegistry));
        storeFactory.openStores(limitRegistry);
        if (!isTestSlice) {
            limitRegistry.getLimits().forEach(limit -> validateAttributesAreUsed(limit, limitRegistry));
        }
    }

    private void validateAttributesAreUsed(Limit limit, LimitRegistry limits) {
        Declaration declaration = limits.findConfiguredDeclaration(limit.getName());
        if (declaration == null || limit.hasNewBindings()) {
            return;
        }
        if (!declaration.route().hosts().isEmpty()) {
            throw declaration
                    .route()
                    .hosts()
                    .getFirst()
                    .createInvalidException(
                            "but the application does not have spring-web, which limits on hosts need",
                            "Add spring-boot-starter-restclient, or remove hosts");
        }
        boolean isBoundToCode = declaration.route().paths().isEmpty() && addProgrammaticBinding(limit, declaration);
        for (Attribute attribute :
                Attribute.listAttributes(candidate -> candidate.getScope() != Attribute.Scope.LIMIT)) {
            ConfigValue configValue = declaration.getValue(attribute);
            // A programmatic check sets no headers, so headers=false is accurate and is accepted.
            boolean isUsed = (isBoundToCode && attribute.isValidOn(Attribute.Target.CODE))
                    || (attribute == Attribute.HEADERS && !declaration.parseValue(attribute, Boolean.class, false));
            if (configValue != null
                    && !isUsed
                    && (declaration.route().paths().isEmpty() || !attribute.isValidOn(Attribute.Target.PATH))) {
                throw configValue.createInvalidException(
                        "but nothing would use it",
                        "Add paths, or put @RateLimited(name = \"" + limit.getName()
                                + "\") on a method. A limit that only RateLimiter checks needs no "
                                + attribute.toCamelCase());
            }
        }
    }

    /**
     * Adds a programmatic binding to {@code limit} if the limit has {@code limitFrom}, {@code anchor}, or a
     * {@code tier} that reads the key. These expressions read the key as {@code #key}, or as the variable that the
     * {@code key} attribute names.
     *
     * @return whether a binding was added
     */
    private boolean addProgrammaticBinding(Limit limit, Declaration declaration) {
        String keyExpression = declaration.getValue(Attribute.KEY, ConfigValue::text, "#key");
        if (!keyExpression.matches("#\\w+")
                || (limit.getDefinition().expressions().isEmpty()
                        && !declaration
                                .getValue(Attribute.TIER, ConfigValue::text, "")
                                .contains("#"))) {
            return false;
        }
        limit.addBinding(new LimitBinding(
                        limit,
                        declaration,
                        LimitBinding.PROGRAMMATIC_LOCATION,
                        keyExpression,
                        false,
                        expressionParser.createProgrammaticCompiler(keyExpression.substring(1)))
                .toDescriptor());
        return true;
    }
}
