package io.ratelimit.internal.expression;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.model.Anchor;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.expression.ParseException;
import org.springframework.expression.spel.SpelCompilerMode;
import org.springframework.expression.spel.SpelEvaluationException;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.SpelParserConfiguration;
import org.springframework.expression.spel.ast.InlineList;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/** Parses the text of an attribute into an {@link Expression}. */
public final class ExpressionParser {

    private record ParsedExpression(String source, Traits traits, Evaluator evaluator) implements Expression {
        @Override
        public String getSource() {
            return source;
        }

        @Override
        public Traits getTraits() {
            return traits;
        }

        @Override
        public @Nullable Object evaluate(Variables variables) {
            return evaluator.evaluate(variables);
        }
    }

    private final ConfigurableBeanFactory beanFactory;
    private final KeyFormatValidator keyFormatValidator;
    private volatile boolean methodsReadParameters;
    private final SpelExpressionParser parser;
    private final EvaluatorFactory evaluatorFactory;

    @SuppressWarnings({"deprecation", "removal"}) // The builder for SpelParserConfiguration is not in Spring Boot 4.0.
    public ExpressionParser(ConfigurableBeanFactory beanFactory, KeyFormatValidator keyFormatValidator) {
        this.keyFormatValidator = keyFormatValidator;
        this.beanFactory = beanFactory;
        parser = new SpelExpressionParser(
                new SpelParserConfiguration(SpelCompilerMode.MIXED, beanFactory.getBeanClassLoader()));
        evaluatorFactory = new EvaluatorFactory(beanFactory);
    }

    /**
     * Creates the compiler for a method limit. {@code annotatedMethod} declares the annotation, and is either
     * {@code method} or a method that {@code method} overrides.
     */
    public Expression.Compiler createMethodCompiler(Method method, Method annotatedMethod) {
        ExpressionScope scope = ExpressionScope.of(method, annotatedMethod);
        return (attribute, source) -> compileExpression(attribute, source, scope);
    }

    /** Returns whether any expression on a method reads a request parameter. */
    public boolean hasParameterReadingMethod() {
        return methodsReadParameters;
    }

    public Expression.Compiler createPathCompiler(Set<String> pathVariables) {
        return (attribute, source) -> compileExpression(attribute, source, ExpressionScope.ofPaths(pathVariables));
    }

    /** Creates the compiler for a limit on outbound requests, whose expressions can read {@code #host}. */
    public Expression.Compiler createHostCompiler(Set<String> pathVariables) {
        ExpressionScope scope = ExpressionScope.ofPaths(pathVariables).withVariable("host", String.class);
        return (attribute, source) -> compileExpression(attribute, source, scope);
    }

    /**
     * Creates the compiler for a limit without a method or path. Its expressions can read the key as
     * {@code keyVariableName}.
     */
    public Expression.Compiler createProgrammaticCompiler(String keyVariableName) {
        return (attribute, source) ->
                compileExpression(attribute, source, ExpressionScope.ofKeyVariable(keyVariableName));
    }

    private Expression compileExpression(Attribute attribute, ConfigValue source, ExpressionScope baseScope) {
        if (attribute == Attribute.ANCHOR && Anchor.parse(source.text()) != null) {
            // Quote the literal, because SpEL would parse an unquoted date as a subtraction.
            return compileExpression(attribute, new ConfigValue("'" + source.text() + "'", source.origin()), baseScope);
        }
        boolean isPostCall = attribute.isEvaluatedAfterCall();
        ExpressionScope scope = baseScope.forAttribute(attribute);
        KotlinValueClassRewriter.RewrittenExpression rewrittenExpression =
                KotlinValueClassRewriter.rewriteExpression(source.text(), scope);
        for (KotlinValueClassRewriter.PropertyAccess propertyAccess : rewrittenExpression.propertyAccesses()) {
            scope = scope.withVariable(propertyAccess.variableName(), Object.class);
        }
        SpelExpression spelExpression = parseSpel(rewrittenExpression.text(), source);
        Expression.Traits traits =
                ExpressionAnalyzer.analyzeExpression(spelExpression.getAST(), source, scope, isPostCall, beanFactory);
        ComparisonValidator.validateComparisons(spelExpression.getAST(), source, keyFormatValidator);
        if (scope.method() != null && traits.readsAnyInput(Expression.Input.PARAMETERS)) {
            methodsReadParameters = true;
        }
        Evaluator evaluator = EvaluatorFactory.memoizePerCall(
                evaluatorFactory.createEvaluator(spelExpression, scope), source.text(), traits, scope);
        Expression expression = new ParsedExpression(
                source.text(),
                traits,
                rewrittenExpression.propertyAccesses().isEmpty()
                        ? evaluator
                        : variables -> evaluator.evaluate(rewrittenExpression.extendVariables(variables)));
        if (traits.inputs().isEmpty()) {
            validateConstant(attribute, source, expression);
        } else if (attribute == Attribute.KEY) {
            validateKeyType(spelExpression.getAST(), source, scope);
        } else {
            validateArgumentType(attribute, source, traits.argumentType());
        }
        return expression;
    }

    private SpelExpression parseSpel(String text, ConfigValue source) {
        try {
            return parser.parseRaw(text);
        } catch (ParseException | SpelEvaluationException | IllegalStateException e) {
            throw source.createInvalidException(
                    "which is not valid SpEL (" + e.getMessage() + ")",
                    source.text().startsWith("#{")
                            ? "Leave out the #{ } around it"
                            : "Correct it, as in #customer or header('X-API-Key')");
        }
    }

    private static void validateConstant(Attribute attribute, ConfigValue source, Expression constantExpression) {
        try {
            Object value = constantExpression.evaluate(Variables.of(CallContext.NONE));
            switch (attribute.getResultType()) {
                case COST -> ExpressionValues.toCost(value);
                case PERMITS -> ExpressionValues.toPermits(value);
                // LimitBinding validates the anchor, because the validation needs the limit's window.
                case ANCHOR -> {}
                case BOOLEAN -> ExpressionValues.toBoolean(value);
                case INTEGER -> ExpressionValues.toInteger(value);
                case TEXT -> ExpressionValues.toKeyText(value);
            }
        } catch (Expression.EvaluationFailure failure) {
            throw source.createInvalidException(
                    "which " + failure.getMessage(), "Correct the " + attribute.toCamelCase());
        }
    }

    private static void validateArgumentType(Attribute attribute, ConfigValue source, @Nullable Class<?> type) {
        if (type != null && attribute == Attribute.ANCHOR && !Anchor.isSupportedType(type)) {
            throw source.createInvalidException(
                    "which is a " + type.getSimpleName(),
                    "Give a ZonedDateTime, OffsetDateTime, Instant, LocalDate, ZoneId or day of the month");
        }
    }

    private static void validateKeyType(SpelNode node, ConfigValue source, ExpressionScope scope) {
        for (int i = 0; node instanceof InlineList && i < node.getChildCount(); i++) {
            validateKeyType(node.getChild(i), source, scope);
        }
        Class<?> type = scope.findArgumentType(node);
        boolean isUnsupportedType = type != null
                ? !ExpressionValues.isSupportedKeyType(type)
                : List.of("request", "authentication").contains(node.toStringAST());
        if (isUnsupportedType) {
            throw source.createInvalidException(
                    "but " + node.toStringAST() + " is not text, a number, a UUID, an enum, a list or a record",
                    "Use the part of it that identifies the caller, such as " + node.toStringAST() + ".name");
        }
    }
}
