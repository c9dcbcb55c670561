package io.ratelimit.internal.expression;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.KeyFormatValidator;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.support.DefaultListableBeanFactory;
import org.springframework.util.ReflectionUtils;

class ExpressionsTest {

    public record Payment(String phone, int amount) {}

    public static class Plans {
        public String of(String customer) {
            return customer.equals("broken") ? getBroken() : "pro";
        }

        public String describe(long amount) {
            return "long " + amount;
        }

        public String select(Object value) {
            return "object";
        }

        public String select(String value) {
            return "string";
        }

        public int sum(List<Integer> numbers) {
            return numbers.stream().mapToInt(Integer::intValue).sum();
        }

        public String echo(String text) {
            return "echo " + text;
        }

        public String getName() {
            return "plans";
        }

        public String getBroken() {
            throw new IllegalStateException("the bean's own");
        }
    }

    void pay(String customer, Payment payment, Map<String, Object> extras, List<String> items, Thread thread) {}

    private static final CallContext CALL_CONTEXT = new CallContext() {
        @Override
        public String getIp() {
            return "203.0.113.7";
        }

        @Override
        public String getHeader(String headerName) {
            return "header " + headerName;
        }
    };

    private static Expression compileExpression(Attribute attribute, String expressionText) {
        DefaultListableBeanFactory beanFactory = new DefaultListableBeanFactory();
        beanFactory.registerSingleton("plans", new Plans());
        Method payMethod = ReflectionUtils.findMethod(ExpressionsTest.class, "pay", (Class<?>[]) null);
        return new ExpressionParser(beanFactory, new KeyFormatValidator(64))
                .createMethodCompiler(payMethod, payMethod)
                .compile(attribute, new ConfigValue(expressionText, "here"));
    }

    private static Variables createVariables(String customer, Payment payment) {
        return Variables.of(CALL_CONTEXT, customer, payment, Map.of("region", "eu"), List.of("a", "bb"), null);
    }

    @ParameterizedTest
    @CsvSource(delimiterString = "=>", quoteCharacter = '`', textBlock = """
            #customer => acme => REQUEST
            #p0 => acme => REQUEST
            #a1.amount => 42 => REQUEST
            #payment => ["555","42"] => REQUEST
            {#customer, ip} => ["acme","203.0.113.7"] => REQUEST
            {#customer, #payment.phone} => ["acme","555"] => REQUEST
            #extras.region => eu => REQUEST
            #extras[region] => eu => REQUEST
            #extras.missing ?: 'none' => none => REQUEST
            #items.?[length() > 1] => ["bb"] => REQUEST
            header('X') => header X => REQUEST
            #root.ip => 203.0.113.7 => REQUEST
            param('x') ?: pathVariable('x') ?: request?.method ?: all => all => REQUEST
            user ?: authentication?.name ?: caller => ip:203.0.113.7 => USER
            caller => ip:203.0.113.7 => USER
            request?.remoteUser ?: 'nobody' => nobody => USER
            hasRole('ADMIN') ? 'admin' : 'other' => other => USER
            @plans.of(#customer) => pro => USER
            @plans.name => plans => USER
            @plans.describe(7L) => long 7 => USER
            @plans.describe('7') => long 7 => USER
            @plans.select(#customer) => string => USER
            @plans.select(#payment) => object => USER
            @plans.sum({'1', '2'}) => 3 => USER
            @plans.echo(user) => echo null => USER
            T(java.lang.Math).max(1, 2) => 2 => USER
            all => all => NOTHING
            'fixed' => fixed => NOTHING
            """)
    void evaluatesSameKeyBeforeAndAfterSpelCompilation(
            String expressionText, String expectedKey, String expectedDependency) {
        Expression expression = compileExpression(Attribute.KEY, expressionText);

        assertThat(expression.getTraits().mayRequireUser()).isEqualTo(expectedDependency.equals("USER"));
        assertThat(expression.getTraits().inputs().isEmpty()).isEqualTo(expectedDependency.equals("NOTHING"));
        for (int iteration = 0; iteration < 300; iteration++) {
            assertThat(ExpressionValues.toKeyText(expression.evaluate(createVariables("acme", new Payment("555", 42)))))
                    .isEqualTo(expectedKey);
        }
    }

    @ParameterizedTest
    @CsvSource(delimiterString = "=>", quoteCharacter = '`', textBlock = """
            KEY => #custmer => Use one of #customer
            KEY => customer => Write #customer
            KEY => #ip => without the #
            KEY => X-API-Key => no property 'X'
            KEY => #customer.concat(nope) => no property 'nope'
            KEY => headers('X') => no method headers('X')
            KEY => header() => no method header()
            KEY => #header('X') => no #functions
            KEY => @plan.of(user) => no bean named 'plan'
            KEY => #{#customer} => Leave out the #{ }
            KEY => #customer + => not valid SpEL
            KEY => #payment.phoen => [phone, amount]
            KEY => #thread => #thread is not text
            KEY => {#customer, #extras} => #extras is not text
            KEY => authentication => authentication.name
            KEY => #result => Only countWhen
            CONDITION => #customer = 'a' => write ==
            CONDITION => status == 401 => no property 'status'
            CONDITION => 'maybe' => neither true nor false
            COST => -1 => whole number
            COST => 0.5 => whole number
            """)
    void rejectsInvalidExpressionAtCompileTime(Attribute attribute, String expressionText, String expectedMessage) {
        assertThatThrownBy(() -> compileExpression(attribute, expressionText))
                .isInstanceOf(InvalidLimitException.class)
                .hasMessageContainingAll("here", expressionText, expectedMessage);
    }

    @Test
    void pathExpressionAcceptsOnlyDeclaredPathVariables() {
        Expression.Compiler pathCompiler = new ExpressionParser(
                        new DefaultListableBeanFactory(), new KeyFormatValidator(64))
                .createPathCompiler(Set.of("id"));

        assertThat(pathCompiler
                        .compile(
                                Attribute.COUNT_WHEN,
                                new ConfigValue("status == 401 or pathVariable('id') == '1'", "here"))
                        .getTraits()
                        .inputs())
                .containsExactly(Expression.Input.REQUEST, Expression.Input.PATH);
        assertThatThrownBy(() -> pathCompiler.compile(Attribute.KEY, new ConfigValue("pathVariable('other')", "here")))
                .hasMessageContaining("{other}");
        assertThatThrownBy(() -> pathCompiler.compile(Attribute.KEY, new ConfigValue("#id", "here")))
                .hasMessageContaining("no arguments");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "#payment.phone",
                "#customer.substring(50)",
                "@plans.of(#customer.substring(50))",
                "1 / (#customer.length() - 6)"
            })
    void evaluationErrorThrowsExpressionFailureWithoutArgumentValues(String expressionText) {
        assertThatThrownBy(() ->
                        compileExpression(Attribute.KEY, expressionText).evaluate(createVariables("secret", null)))
                .isInstanceOf(Expression.EvaluationFailure.class)
                .hasMessageNotContaining("secret");
    }

    @ParameterizedTest
    @ValueSource(strings = {"@plans.of(#customer)", "@plans.broken", "'a'.concat(@plans.of(#customer))"})
    void beanExceptionPropagatesUnchanged(String expressionText) {
        assertThatThrownBy(() ->
                        compileExpression(Attribute.KEY, expressionText).evaluate(createVariables("broken", null)))
                .isInstanceOf(IllegalStateException.class)
                .hasMessage("the bean's own");
    }
}
