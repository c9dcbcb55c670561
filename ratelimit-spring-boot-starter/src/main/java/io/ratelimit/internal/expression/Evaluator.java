package io.ratelimit.internal.expression;

import org.jspecify.annotations.Nullable;

/** Computes the value of an expression, or of a part of one. */
interface Evaluator {
    @Nullable
    Object evaluate(Variables variables);
}
