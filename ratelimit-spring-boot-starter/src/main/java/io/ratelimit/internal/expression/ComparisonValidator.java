package io.ratelimit.internal.expression;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.platform.net.Addresses;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.CompoundExpression;
import org.springframework.expression.spel.ast.InlineList;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.ast.OpEQ;
import org.springframework.expression.spel.ast.OpNE;
import org.springframework.expression.spel.ast.Projection;
import org.springframework.expression.spel.ast.Selection;
import org.springframework.expression.spel.ast.StringLiteral;

/** Fails startup if an expression compares the address or the caller with a string literal that it can never equal. */
final class ComparisonValidator {
    private static final Set<KeyKind> VALIDATED_KEY_KINDS = Set.of(KeyKind.IP, KeyKind.ADDRESS, KeyKind.CALLER);

    private final ConfigValue source;
    private final KeyFormatValidator keyFormatValidator;

    private ComparisonValidator(ConfigValue source, KeyFormatValidator keyFormatValidator) {
        this.source = source;
        this.keyFormatValidator = keyFormatValidator;
    }

    static void validateComparisons(SpelNode rootNode, ConfigValue source, KeyFormatValidator keyFormatValidator) {
        String expressionText = rootNode.toStringAST();
        // If the expression also compares with null, the comparison with 'anonymousUser' is redundant but harmless.
        if (expressionText.matches(".*\\(user [=!]= 'anonymousUser'\\).*") && !expressionText.contains("null")) {
            throw source.createInvalidException("but user is null for an anonymous caller", "Compare it with null");
        }
        new ComparisonValidator(source, keyFormatValidator).visitNode(rootNode);
    }

    private void visitNode(SpelNode node) {
        if (node instanceof OpEQ || node instanceof OpNE) {
            validateOperands(node.getChild(0), node.getChild(1));
        } else if (node instanceof CompoundExpression
                && node.getChild(1) instanceof MethodReference methodReference
                && methodReference.getChildCount() == 1
                && (methodReference.getName().equals("equals")
                        || (methodReference.getName().equals("contains") && node.getChild(0) instanceof InlineList))) {
            validateOperands(node.getChild(0), methodReference.getChild(0));
        }
        // In a selection or a projection, an unqualified name refers to the element, and not to the root object.
        if (!(node instanceof Selection || node instanceof Projection)) {
            streamChildren(node).forEach(this::visitNode);
        }
    }

    private void validateOperands(SpelNode leftOperand, SpelNode rightOperand) {
        streamStringLiterals(rightOperand).forEach(literalText -> validateLiteral(leftOperand, literalText));
        streamStringLiterals(leftOperand).forEach(literalText -> validateLiteral(rightOperand, literalText));
    }

    private void validateLiteral(SpelNode operand, String literalText) {
        KeyKind kind = ExpressionAnalyzer.inferKeyKind(operand);
        // A blank literal is valid: it results from a placeholder for an empty allowlist.
        String correction = VALIDATED_KEY_KINDS.contains(kind) && !literalText.isBlank()
                ? keyFormatValidator.suggestCorrection(kind, literalText)
                : null;
        if (correction != null) {
            String exampleBlocks =
                    Addresses.parseCidrBlock(literalText) == null ? "'::1', '10.0.0.0/8'" : "'" + literalText + "'";
            throw source.createInvalidException(
                    "but " + operand.toStringAST() + " is never '" + literalText + "'",
                    "Compare it with " + correction + ". To test for addresses and blocks, write ipIn(" + exampleBlocks
                            + ")");
        }
    }

    private static Stream<String> streamStringLiterals(SpelNode node) {
        return (node instanceof InlineList ? streamChildren(node) : Stream.of(node))
                .filter(StringLiteral.class::isInstance)
                .map(literal -> String.valueOf(
                        ((StringLiteral) literal).getLiteralValue().getValue()));
    }

    private static Stream<SpelNode> streamChildren(SpelNode node) {
        return IntStream.range(0, node.getChildCount()).mapToObj(node::getChild);
    }
}
