package io.ratelimit.internal.expression;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.NameSuggester;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.ast.PropertyOrFieldReference;

/** Fails startup if an expression reads a member of {@code #result} that the method's return type does not have. */
final class ResultMemberValidator {
    /** The return types for which {@code #result} is the wrapped value, and not the wrapper. */
    private static final Set<String> ASYNCHRONOUS_TYPES = Set.of(
            CompletableFuture.class.getName(),
            CompletionStage.class.getName(),
            "reactor.core.publisher.Mono",
            "org.springframework.web.context.request.async.DeferredResult",
            "org.springframework.web.context.request.async.WebAsyncTask");

    private ResultMemberValidator() {}

    /** Validates each member of a chain such as {@code #result.usage.total()}, until a member's type is unknown. */
    static void validateChain(SpelNode chain, ExpressionScope scope, ConfigValue source) {
        Method method = scope.method();
        if (method == null || !Objects.equals(scope.findVariableIndex(chain.getChild(0)), Variables.RESULT_INDEX)) {
            return;
        }
        ResolvableType type = ResolvableType.forMethodReturnType(method);
        if (ASYNCHRONOUS_TYPES.contains(method.getReturnType().getName())) {
            type = type.getGeneric(0);
        } else if (ReactiveAdapterRegistry.getSharedInstance().getAdapter(method.getReturnType()) != null) {
            return;
        }
        for (int i = 1; i < chain.getChildCount() && hasKnownMembers(type.toClass()); i++) {
            type = switch (chain.getChild(i)) {
                case MethodReference methodReference -> resolveMember(type, methodReference.getName(), false, source);
                case PropertyOrFieldReference property -> resolveMember(type, property.getName(), true, source);
                default -> ResolvableType.NONE;
            };
        }
    }

    /**
     * Returns whether the members of {@code type} can be validated statically. SpEL reads a map's keys as properties
     * and may unwrap an {@code Optional}, and an instance of an abstract type also has the members of a subtype.
     */
    private static boolean hasKnownMembers(Class<?> type) {
        return type != Object.class
                && type != Optional.class
                && !Modifier.isAbstract(type.getModifiers())
                && !Map.class.isAssignableFrom(type);
    }

    private static ResolvableType resolveMember(
            ResolvableType ownerType, String memberName, boolean isProperty, ConfigValue source) {
        Class<?> type = ownerType.toClass();
        Pattern accessorPattern = Pattern.compile((isProperty ? "(?i)(get|is)?" : "") + Pattern.quote(memberName));
        List<Method> methods = Stream.of(type.getMethods())
                .filter(method -> !method.isBridge()
                        && accessorPattern.matcher(method.getName()).matches())
                .toList();
        if (methods.size() == 1) {
            return ResolvableType.forType(
                    methods.getFirst().getGenericReturnType(),
                    ownerType.as(methods.getFirst().getDeclaringClass()));
        }
        List<String> memberNames = Stream.<Member[]>of(type.getMethods(), type.getFields())
                .flatMap(Arrays::stream)
                .map(Member::getName)
                .toList();
        if (methods.isEmpty() && !memberNames.contains(memberName)) {
            throw source.createInvalidException(
                    "but " + type.getSimpleName() + " has no '" + memberName + "'",
                    NameSuggester.findNearestName(memberName, memberNames)
                            .map(nearestName -> "The nearest member is " + nearestName)
                            .orElse("Name a public member, or test for a subclass with instanceof"));
        }
        return ResolvableType.NONE;
    }
}
