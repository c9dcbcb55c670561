package io.ratelimit.internal.expression;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.NameSuggester;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.expression.Expression.Input;
import io.ratelimit.internal.platform.net.PathPatterns;
import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.config.SingletonBeanRegistry;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.Assign;
import org.springframework.expression.spel.ast.BeanReference;
import org.springframework.expression.spel.ast.CompoundExpression;
import org.springframework.expression.spel.ast.ConstructorReference;
import org.springframework.expression.spel.ast.FunctionReference;
import org.springframework.expression.spel.ast.Indexer;
import org.springframework.expression.spel.ast.InlineList;
import org.springframework.expression.spel.ast.InlineMap;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.ast.OpDec;
import org.springframework.expression.spel.ast.OpInc;
import org.springframework.expression.spel.ast.Projection;
import org.springframework.expression.spel.ast.PropertyOrFieldReference;
import org.springframework.expression.spel.ast.Selection;
import org.springframework.expression.spel.ast.StringLiteral;
import org.springframework.expression.spel.ast.TypeReference;
import org.springframework.expression.spel.ast.VariableReference;
import org.springframework.util.ReflectionUtils;

/**
 * Traverses a parsed expression once, to reject invalid references at startup and to collect the inputs that the
 * expression reads.
 */
final class ExpressionAnalyzer {

    private static final Map<String, Set<Input>> INPUTS_BY_PROPERTY = Map.of(
            "all", Set.of(),
            "ip", Set.of(Input.REQUEST),
            "address", Set.of(Input.REQUEST),
            "request", Set.of(Input.REQUEST),
            "user", Set.of(Input.USER),
            "caller", Set.of(Input.CALLER),
            "authentication", Set.of(Input.USER, Input.AUTHORITIES));
    private static final Map<String, Input> INPUTS_BY_METHOD = Map.of(
            "header",
            Input.REQUEST,
            "requestHeader",
            Input.REQUEST,
            "responseHeader",
            Input.REQUEST,
            "param",
            Input.PARAMETERS,
            "pathVariable",
            Input.REQUEST,
            "ipIn",
            Input.REQUEST,
            "pathIn",
            Input.REQUEST,
            "hasRole",
            Input.AUTHORITIES);
    private static final String ROOT_MEMBERS_HINT =
            "ip, address, user, caller, all, header('X'), param('x'), pathVariable('x'), hasRole('X'),"
                    + " ipIn('10.0.0.0/8'), pathIn('/x/**'), authentication or request";

    /** Matches the members through which an expression can read the user from the request. */
    private static final Pattern USER_ACCESSOR_PATTERN =
            Pattern.compile("(?i).*(remoteUser|principal|inRole|session).*");

    private final ConfigValue source;
    private final ExpressionScope scope;
    private final boolean isPostCall;
    private final BeanFactory beanFactory;
    private final Set<Input> inputs = EnumSet.noneOf(Input.class);
    private final Set<String> requestParameterNames = new HashSet<>();
    private final Set<Integer> variableIndexes = new HashSet<>();

    private ExpressionAnalyzer(ConfigValue source, ExpressionScope scope, boolean isPostCall, BeanFactory beanFactory) {
        this.source = source;
        this.scope = scope;
        this.isPostCall = isPostCall;
        this.beanFactory = beanFactory;
    }

    static Expression.Traits analyzeExpression(
            SpelNode rootNode, ConfigValue source, ExpressionScope scope, boolean isPostCall, BeanFactory beanFactory) {
        ExpressionAnalyzer analyzer = new ExpressionAnalyzer(source, scope, isPostCall, beanFactory);
        analyzer.visitNode(rootNode, true, true);
        return new Expression.Traits(
                analyzer.inputs,
                analyzer.requestParameterNames,
                analyzer.variableIndexes,
                scope.findArgumentType(rootNode),
                analyzer.inputs.isEmpty() ? KeyKind.GLOBAL : inferKeyKind(rootNode));
    }

    static KeyKind inferKeyKind(SpelNode node) {
        return switch (node.toStringAST().replaceFirst("^#root\\.", "")) {
            case "ip" -> KeyKind.IP;
            case "address" -> KeyKind.ADDRESS;
            case "user" -> KeyKind.USER;
            case "caller" -> KeyKind.CALLER;
            default -> node instanceof InlineList ? KeyKind.LIST : KeyKind.OTHER;
        };
    }

    /**
     * Analyzes {@code node} and its children.
     *
     * @param onRoot whether {@code node}, if it is an unqualified name, refers to a member of the root object
     * @param inRootScope whether an unqualified name in an argument of {@code node} refers to a member of the root
     *     object
     */
    private void visitNode(SpelNode node, boolean onRoot, boolean inRootScope) {
        analyzeNode(node, onRoot);
        if (isPostCall && node instanceof CompoundExpression && !source.text().contains("instanceof")) {
            ResultMemberValidator.validateChain(node, scope, source);
        }
        boolean rootScope = inRootScope && !(node instanceof Selection || node instanceof Projection);
        for (int i = 0; i < node.getChildCount(); i++) {
            SpelNode child = node.getChild(i);
            boolean mayBeMapKey = child instanceof PropertyOrFieldReference
                    && (node instanceof Indexer || (node instanceof InlineMap && i % 2 == 0));
            if (mayBeMapKey) {
                inputs.addAll(INPUTS_BY_PROPERTY.getOrDefault(child.toStringAST(), Set.of()));
            } else if (node instanceof CompoundExpression && i > 0) {
                analyzeMemberAccess(node.getChild(i - 1), child);
                visitNode(child, node.getChild(i - 1).toStringAST().equals("#root"), rootScope);
            } else {
                visitNode(child, rootScope, rootScope);
            }
        }
    }

    private void analyzeNode(SpelNode node, boolean onRoot) {
        switch (node) {
            case VariableReference _ -> analyzeVariable(node.toStringAST().substring(1));
            case PropertyOrFieldReference property when onRoot -> analyzeRootProperty(property.getName());
            case MethodReference method when onRoot -> analyzeRootMethod(method);
            case BeanReference _ -> analyzeBeanReference(node.toStringAST().replaceAll("^@|'", ""));
            case TypeReference _, ConstructorReference _ -> inputs.add(Input.APPLICATION);
            case FunctionReference _ ->
                throw source.createInvalidException(
                        "but there are no #functions", "Use " + ROOT_MEMBERS_HINT + ", or a bean: @name.method()");
            case Assign _, OpInc _, OpDec _ ->
                throw source.createInvalidException("which assigns a value", "To compare, write ==");
            default -> {}
        }
    }

    private void analyzeVariable(String name) {
        inputs.add(Input.VARIABLES);
        Optional.ofNullable(scope.variableIndexes().get(name)).ifPresent(variableIndexes::add);
        if (scope.variableIndexes().containsKey(name) || name.equals("root") || name.equals("this")) {
            return;
        }
        String remedy;
        if (!scope.hasParameterNames()) {
            remedy = "The method's parameter names are not known: compile with -parameters, or write #p0";
        } else if (INPUTS_BY_PROPERTY.containsKey(name)) {
            remedy = "Write " + name + ", without the #";
        } else if (scope.pathVariables() != null) {
            remedy = "A path limit has no arguments. Use " + ROOT_MEMBERS_HINT;
        } else if (name.equals("result") || name.equals("exception")) {
            remedy = "Only countWhen, resetWhen and actualCost are evaluated after the method has run";
        } else {
            remedy = scope.variableTypes().isEmpty()
                    ? "The method has no arguments. Use " + ROOT_MEMBERS_HINT
                    : "Use one of #"
                            + String.join(", #", scope.variableIndexes().keySet());
        }
        throw source.createInvalidException("but there is no variable #" + name, remedy);
    }

    private void analyzeRootProperty(String name) {
        Set<Input> propertyInputs = INPUTS_BY_PROPERTY.get(name);
        if (name.equals("status") && isPostCall && scope.pathVariables() != null) {
            propertyInputs = Set.of(Input.REQUEST);
        }
        if (propertyInputs == null) {
            throw source.createInvalidException(
                    "but there is no property '" + name + "'",
                    scope.variableIndexes().containsKey(name)
                            ? "Write #" + name + " for the argument"
                            : "Use " + ROOT_MEMBERS_HINT + ". Enclose a string literal in single quotes");
        }
        inputs.addAll(propertyInputs);
    }

    private void analyzeRootMethod(MethodReference method) {
        String name = method.getName();
        Input input = INPUTS_BY_METHOD.get(name);
        if (input == null
                || method.getChildCount() == 0
                || (method.getChildCount() > 1 && !Set.of("ipIn", "pathIn").contains(name))) {
            throw source.createInvalidException(
                    "but there is no method " + method.toStringAST(), "Use " + ROOT_MEMBERS_HINT);
        }
        if (isPostCall && name.equals("header")) {
            throw source.createInvalidException(
                    "but after the call, header(...) could mean the request's or the response's",
                    "Write responseHeader(...), or requestHeader(...) for a value that the client chooses");
        }
        if (!isPostCall && name.equals("responseHeader")) {
            throw source.createInvalidException(
                    "but there is no response before the call",
                    "Use it in countWhen, resetWhen or actualCost, or write header(...)");
        }
        inputs.addAll(input == Input.AUTHORITIES ? Set.of(input, Input.USER) : Set.of(input));
        if (name.equals("pathVariable")) {
            inputs.add(Input.PATH);
        }
        for (int i = 0; i < method.getChildCount(); i++) {
            if (method.getChild(i) instanceof StringLiteral literal) {
                analyzeLiteralArgument(
                        name, String.valueOf(literal.getLiteralValue().getValue()));
            }
        }
    }

    private void analyzeLiteralArgument(String methodName, String argumentText) {
        Set<String> pathVariables = scope.pathVariables();
        if (methodName.equals("param")) {
            requestParameterNames.add(argumentText);
        } else if (methodName.equals("pathVariable")
                && pathVariables != null
                && !pathVariables.contains(argumentText)) {
            throw source.createInvalidException(
                    "but no path has that variable", "Put {" + argumentText + "} in the limit's paths");
        } else if (methodName.equals("ipIn") && ExpressionRoot.parseCidrBlocks(argumentText) == null) {
            throw source.createInvalidException(
                    "but '" + argumentText + "' is neither an address nor a CIDR block",
                    "Write it as 10.0.0.7 or 10.0.0.0/8");
        } else if (methodName.equals("pathIn")
                && !(ExpressionRoot.SPRING_WEB_PRESENT
                        ? PathPatterns.isValidPattern(argumentText)
                        : argumentText.startsWith("/"))) {
            throw source.createInvalidException(
                    "but '" + argumentText + "' is not a path pattern",
                    "Write it with a leading slash, as in /checkout/**");
        }
    }

    private void analyzeBeanReference(String name) {
        inputs.add(Input.APPLICATION);
        if (!beanFactory.containsBean(name)) {
            List<String> beanNames = beanFactory instanceof ListableBeanFactory listable
                    ? List.of(listable.getBeanNamesForType(Object.class, true, false))
                    : List.of();
            throw source.createInvalidException(
                    "but there is no bean named '" + name + "'",
                    NameSuggester.findNearestName(name, beanNames)
                            .map(nearestName -> "The nearest name is @" + nearestName)
                            .orElse("Use the name of a bean"));
        }
    }

    /**
     * Validates that the bean has a method named {@code methodName}. Only an instantiated singleton is checked, because
     * the class of any other bean is not known with certainty.
     */
    private void validateBeanMethod(String beanName, String methodName) {
        Class<?> beanType = beanFactory instanceof SingletonBeanRegistry singletonRegistry
                        && singletonRegistry.containsSingleton(beanName)
                        && beanFactory.isSingleton(beanName)
                ? beanFactory.getBean(beanName).getClass()
                : null;
        if (beanType != null
                && Stream.of(ReflectionUtils.getAllDeclaredMethods(beanType), beanType.getMethods())
                        .flatMap(Arrays::stream)
                        .noneMatch(candidateMethod -> candidateMethod.getName().equals(methodName))) {
            throw source.createInvalidException(
                    "but the bean '" + beanName + "' has no method " + methodName, "Name one of its public methods");
        }
    }

    /**
     * Records the inputs that {@code member} reads, and validates it if {@code owner} is a bean or a record argument. A
     * record has no subclasses, so a missing record member is always an error.
     */
    private void analyzeMemberAccess(SpelNode owner, SpelNode member) {
        if (USER_ACCESSOR_PATTERN.matcher(member.toStringAST()).matches()) {
            inputs.add(Input.APPLICATION);
        } else if (owner.toStringAST().equals("request") && member.toStringAST().contains("Parameter")) {
            inputs.add(Input.PARAMETERS);
        }
        if (owner instanceof BeanReference && member instanceof MethodReference method) {
            validateBeanMethod(owner.toStringAST().replaceAll("^@|'", ""), method.getName());
        }
        Class<?> ownerType = scope.findArgumentType(owner);
        if (ownerType == null || !ownerType.isRecord() || !(member instanceof PropertyOrFieldReference property)) {
            return;
        }
        Pattern accessorPattern = Pattern.compile("(?i)(get|is)?" + Pattern.quote(property.getName()));
        if (Arrays.stream(ownerType.getMethods())
                .noneMatch(method -> accessorPattern.matcher(method.getName()).matches())) {
            throw source.createInvalidException(
                    "but " + ownerType.getSimpleName() + " has no '" + property.getName() + "'",
                    "Use one of "
                            + Arrays.stream(ownerType.getRecordComponents())
                                    .map(RecordComponent::getName)
                                    .toList());
        }
    }
}
