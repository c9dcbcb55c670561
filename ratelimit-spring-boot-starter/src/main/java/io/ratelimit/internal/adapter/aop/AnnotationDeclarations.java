package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.LimitRegistry;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.core.env.PropertyResolver;

/** Names the limit of each annotation, and declares it in a {@link LimitRegistry}. */
final class AnnotationDeclarations {
    private final PropertyResolver propertyResolver;
    private final LimitRegistry limits;
    private final Map<AnnotationUsage, Declaration> declarations = new HashMap<>();

    AnnotationDeclarations(PropertyResolver propertyResolver, LimitRegistry limits) {
        this.propertyResolver = propertyResolver;
        this.limits = limits;
    }

    /** Declares the limits of the annotations in {@code annotatedClasses} that have not been declared yet. */
    synchronized void declareLimits(Collection<AnnotatedClass> annotatedClasses) {
        Map<AnnotationUsage, String> names = new HashMap<>();
        List<AnnotationUsage> undeclaredUsages = annotatedClasses.stream()
                .flatMap(annotatedClass ->
                        annotatedClass.methods().values().stream().flatMap(List::stream))
                .distinct()
                .filter(usage -> !declarations.containsKey(usage))
                .toList();
        undeclaredUsages.forEach(
                usage -> names.computeIfAbsent(usage, newUsage -> newUsage.resolveExplicitName(propertyResolver)));
        Set<String> existingNames = Stream.concat(
                        names.values().stream(), declarations.values().stream().map(Declaration::name))
                .map(Names::canonicalizeName)
                .collect(Collectors.toSet());
        names.putAll(LimitNameGenerator.generateNames(
                undeclaredUsages.stream()
                        .filter(usage -> !names.containsKey(usage))
                        .toList(),
                existingNames));
        for (AnnotationUsage usage : undeclaredUsages) {
            Declaration declaration = usage.toDeclaration(requireNonNull(names.get(usage)), propertyResolver);
            limits.addDeclaration(declaration);
            declarations.put(usage, declaration);
        }
    }

    /** Declares the limits of {@code source} under the same names, with the current values of their placeholders. */
    synchronized void copyDeclarationsFrom(AnnotationDeclarations source) {
        declarations.putAll(source.rebuildDeclarations());
        declarations.values().forEach(limits::addDeclaration);
    }

    synchronized void redeclareLimits(LimitRegistry.DeclarationSource refreshedLimits) {
        declarations.putAll(rebuildDeclarations());
        limits.replaceDeclarations(refreshedLimits, declarations.values());
    }

    private synchronized Map<AnnotationUsage, Declaration> rebuildDeclarations() {
        Map<AnnotationUsage, Declaration> rebuiltDeclarations = new HashMap<>();
        declarations.forEach((usage, previousDeclaration) ->
                rebuiltDeclarations.put(usage, usage.toDeclaration(previousDeclaration.name(), propertyResolver)));
        return rebuiltDeclarations;
    }

    synchronized Declaration getEffectiveDeclaration(AnnotationUsage usage) {
        Declaration declaration = requireNonNull(declarations.get(usage));
        return declaration.withOverrides(limits.findConfiguredDeclaration(declaration.name()));
    }
}
