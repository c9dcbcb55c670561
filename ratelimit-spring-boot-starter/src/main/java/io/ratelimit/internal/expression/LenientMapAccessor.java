package io.ratelimit.internal.expression;

import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.asm.MethodVisitor;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.CodeFlow;
import org.springframework.expression.spel.CompilablePropertyAccessor;

/** Reads {@code #map.name}. A missing entry is null, whether or not SpEL has compiled the expression. */
final class LenientMapAccessor implements CompilablePropertyAccessor {

    @Override
    public Class<?>[] getSpecificTargetClasses() {
        return new Class<?>[] {Map.class};
    }

    @Override
    public boolean canRead(EvaluationContext context, @Nullable Object target, String name) {
        return target instanceof Map;
    }

    @Override
    public TypedValue read(EvaluationContext context, @Nullable Object target, String name) {
        return new TypedValue(target instanceof Map<?, ?> map ? map.get(name) : null);
    }

    @Override
    public boolean canWrite(EvaluationContext context, @Nullable Object target, String name) {
        return false;
    }

    @Override
    public void write(EvaluationContext context, @Nullable Object target, String name, @Nullable Object value)
            throws AccessException {
        throw new AccessException("An expression cannot change a map");
    }

    @Override
    public boolean isCompilable() {
        return true;
    }

    @Override
    public Class<?> getPropertyType() {
        return Object.class;
    }

    @Override
    public void generateCode(String name, MethodVisitor methodVisitor, CodeFlow codeFlow) {
        if (codeFlow.lastDescriptor() == null) {
            codeFlow.loadTarget(methodVisitor);
        }
        CodeFlow.insertCheckCast(methodVisitor, "Ljava/util/Map");
        methodVisitor.visitLdcInsn(name);
        methodVisitor.visitMethodInsn(
                INVOKEINTERFACE, "java/util/Map", "get", "(Ljava/lang/Object;)Ljava/lang/Object;", true);
    }
}
