package io.ratelimit.internal.expression;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Pattern;
import kotlin.jvm.JvmClassMappingKt;
import kotlin.reflect.KCallable;
import kotlin.reflect.KClass;
import kotlin.reflect.KFunction;
import kotlin.reflect.KParameter;
import kotlin.reflect.full.KClasses;
import kotlin.reflect.jvm.KCallablesJvm;
import kotlin.reflect.jvm.ReflectJvmMapping;
import org.jspecify.annotations.Nullable;
import org.springframework.core.KotlinDetector;
import org.springframework.util.ReflectionUtils;

/**
 * Lets an expression read the properties of a Kotlin value class. The JVM passes only the unboxed value of such a
 * class, so {@code #token.value} is rewritten to a synthetic variable that is computed from the argument.
 */
final class KotlinValueClassRewriter {
    /** An access to one property of one argument, and the synthetic variable that replaces the access. */
    record PropertyAccess(String variableName, int argumentIndex, Function<Object, @Nullable Object> getter) {}

    /** The rewritten expression text, and the synthetic variables that it uses. */
    record RewrittenExpression(String text, List<PropertyAccess> propertyAccesses) {
        Variables extendVariables(Variables variables) {
            @Nullable Object[] arguments = variables.arguments();
            @Nullable Object[] extendedArguments = Arrays.copyOf(arguments, arguments.length + propertyAccesses.size());
            for (int i = 0; i < propertyAccesses.size(); i++) {
                Object unboxedValue = arguments[propertyAccesses.get(i).argumentIndex()];
                extendedArguments[arguments.length + i] = unboxedValue == null
                        ? null
                        : propertyAccesses.get(i).getter().apply(unboxedValue);
            }
            return new Variables(
                    variables.call(), extendedArguments, variables.pathVariables(), variables.key(), variables.phase());
        }
    }

    private static final Pattern PROPERTY_ACCESS_PATTERN = Pattern.compile("#(\\w+)\\??\\.(\\w+)\\b(?!\\()");

    private KotlinValueClassRewriter() {}

    static RewrittenExpression rewriteExpression(String text, ExpressionScope scope) {
        Method method = scope.method();
        if (method == null
                || !KotlinDetector.isKotlinReflectPresent()
                || !KotlinDetector.isKotlinType(method.getDeclaringClass())) {
            return new RewrittenExpression(text, List.of());
        }
        List<PropertyAccess> propertyAccesses = new ArrayList<>();
        String rewrittenText = PROPERTY_ACCESS_PATTERN.matcher(text).replaceAll(match -> {
            Integer parameterIndex = scope.variableIndexes().get(match.group(1));
            Function<Object, @Nullable Object> getter = parameterIndex == null || parameterIndex < 0
                    ? null
                    : KotlinReflection.findGetter(method, parameterIndex, match.group(2));
            if (parameterIndex == null || getter == null) {
                return match.group();
            }
            String variableName = match.group(1) + "_" + match.group(2) + propertyAccesses.size();
            propertyAccesses.add(new PropertyAccess(variableName, parameterIndex, getter));
            return "#" + variableName;
        });
        return new RewrittenExpression(rewrittenText, propertyAccesses);
    }

    private static final class KotlinReflection {
        /**
         * Returns a function that reads {@code propertyName} from the boxed or unboxed argument. Returns null if the
         * parameter is not a value class with that property.
         */
        static @Nullable Function<Object, @Nullable Object> findGetter(
                Method method, int parameterIndex, String propertyName) {
            KFunction<?> function = ReflectJvmMapping.getKotlinFunction(method);
            List<KParameter> parameters = function == null
                    ? List.of()
                    : function.getParameters().stream()
                            .filter(parameter -> parameter.getKind() != KParameter.Kind.INSTANCE)
                            .toList();
            if (parameterIndex >= parameters.size()
                    || !(parameters.get(parameterIndex).getType().getClassifier() instanceof KClass<?> type)
                    || !type.isValue()) {
                return null;
            }
            Class<?> boxedType = JvmClassMappingKt.getJavaClass(type);
            Method boxMethod = ReflectionUtils.findMethod(boxedType, "box-impl", (Class<?>[]) null);
            KCallable<?> getter = KClasses.getMemberProperties(type).stream()
                    .filter(member -> member.getName().equals(propertyName))
                    .findAny()
                    .orElse(null);
            if (boxMethod == null || getter == null) {
                return null;
            }
            ReflectionUtils.makeAccessible(boxMethod);
            KCallablesJvm.setAccessible(getter, true);
            return unboxedValue -> getter.call(
                    boxedType.isInstance(unboxedValue)
                            ? unboxedValue
                            : ReflectionUtils.invokeMethod(boxMethod, null, unboxedValue));
        }
    }
}
