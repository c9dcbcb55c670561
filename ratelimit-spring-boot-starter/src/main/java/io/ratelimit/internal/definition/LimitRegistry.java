package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNull;

import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.model.BucketId;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Holds every limit by name. Declarations with the same name are merged into one {@link Limit}, and configuration takes
 * precedence over annotations.
 */
public final class LimitRegistry {

    /** The entries under {@code ratelimit.limits}. */
    public interface DeclarationSource {

        List<Declaration> getDeclarations();

        @Nullable
        Declaration findDeclaration(String name);
    }

    /** The name of the limit that applies to each caller across all paths, except the management paths. */
    public static final String GLOBAL = "global";

    /** The name of the limit that {@code ratelimit.overload.enabled} declares. */
    public static final String OVERLOAD = "overload";

    private volatile DeclarationSource configuredDeclarations;
    private final OnStoreFailure onStoreFailure;
    private final BucketIdGenerator idGenerator;
    private final Runnable annotationScanner;
    private final AccessLists accessLists = new AccessLists();

    // These collections use canonical names, except limitsByName, which uses the declared spelling.
    private final Map<String, List<Declaration>> annotationDeclarations = new LinkedHashMap<>();
    private final Map<String, Limit> limitsByCanonicalName = new ConcurrentSkipListMap<>();
    private final Map<String, Limit> limitsByName = new ConcurrentHashMap<>();
    private final Set<String> runtimeLimitNames = ConcurrentHashMap.newKeySet();
    private volatile boolean verified;
    private volatile @Nullable String configurationError;
    private Consumer<Limit> addListener = limit -> {};
    private Consumer<Limit> removeListener = limit -> {};
    private volatile Limit.ThresholdListener thresholdListener = (_, _) -> {};

    /**
     * Creates an empty registry.
     *
     * @param annotationScanner passes the annotations that are known so far to {@link #addDeclaration}
     */
    public LimitRegistry(
            DeclarationSource configuredDeclarations,
            OnStoreFailure onStoreFailure,
            BucketIdGenerator idGenerator,
            Runnable annotationScanner) {
        this.configuredDeclarations = configuredDeclarations;
        this.onStoreFailure = onStoreFailure;
        this.idGenerator = idGenerator;
        this.annotationScanner = annotationScanner;
    }

    /**
     * Adds an annotation's declaration. The declaration is validated when the limit is first looked up, or immediately
     * if the limit already exists.
     */
    public synchronized void addDeclaration(Declaration declaration) {
        String canonicalName = Names.canonicalizeName(declaration.name());
        annotationDeclarations
                .computeIfAbsent(canonicalName, name -> new ArrayList<>())
                .add(declaration);
        if (limitsByCanonicalName.containsKey(canonicalName)) {
            runtimeLimitNames.remove(canonicalName);
            resolveLimit(declaration.name());
        }
    }

    /**
     * Creates an empty registry in which {@code candidateDeclarations} can be validated without changing this registry.
     */
    public LimitRegistry createValidationRegistry(DeclarationSource candidateDeclarations) {
        return new LimitRegistry(candidateDeclarations, onStoreFailure, idGenerator, () -> {});
    }

    /**
     * Replaces the configured and annotation declarations, which must have been validated in a registry from
     * {@link #createValidationRegistry}. A limit that is still declared keeps its buckets, but its bindings must be compiled
     * again, and published with {@link Limit#endRebinding}.
     */
    public synchronized void replaceDeclarations(DeclarationSource newSource, Collection<Declaration> declarations) {
        configuredDeclarations = newSource;
        configurationError = null;
        annotationDeclarations.clear();
        declarations.forEach(declaration -> annotationDeclarations
                .computeIfAbsent(Names.canonicalizeName(declaration.name()), name -> new ArrayList<>())
                .add(declaration));
        limitsByCanonicalName.forEach((canonicalName, limit) -> {
            if (annotationDeclarations.containsKey(canonicalName) || newSource.findDeclaration(canonicalName) != null) {
                runtimeLimitNames.remove(canonicalName);
                limit.beginRebinding();
            } else if (!runtimeLimitNames.contains(canonicalName)) {
                removeLimit(limit);
            }
        });
    }

    /**
     * Returns the error message if the latest configuration was rejected, or null if that configuration is in effect.
     */
    public @Nullable String getConfigurationError() {
        return configurationError;
    }

    public void rejectConfiguration(String errorMessage) {
        configurationError = errorMessage;
    }

    public void setThresholdListener(Limit.ThresholdListener listener) {
        thresholdListener = listener;
    }

    public AccessLists getAccessLists() {
        return accessLists;
    }

    public BucketIdGenerator getIdGenerator() {
        return idGenerator;
    }

    /**
     * Returns the configuration entry for {@code name}, which overrides the annotations of that name, or null if there
     * is none.
     */
    public @Nullable Declaration findConfiguredDeclaration(String name) {
        return configuredDeclarations.findDeclaration(name);
    }

    /** Returns the configuration entries that have {@code hosts}. */
    public List<Declaration> getHostDeclarations() {
        return configuredDeclarations.getDeclarations().stream()
                .filter(entry -> !entry.route().hosts().isEmpty())
                .toList();
    }

    /** Returns the configuration entries that limit inbound requests by path. */
    public List<Declaration> getPathDeclarations() {
        return configuredDeclarations.getDeclarations().stream()
                .filter(entry -> !entry.route().paths().isEmpty()
                        && entry.route().hosts().isEmpty())
                .toList();
    }

    /** Returns the validated limit that an annotation or the configuration declares as {@code name}. */
    public Limit getDeclaredLimit(String name) {
        Limit limit = findLimit(name);
        return limit != null ? limit : requireNonNull(resolveLimit(name));
    }

    /**
     * Validates every declaration. A configuration entry that no annotation uses is skipped unless it matches
     * {@code declarationFilter}.
     */
    public void verifyDeclarations(Predicate<Declaration> declarationFilter) {
        annotationScanner.run();
        synchronized (this) {
            annotationDeclarations
                    .values()
                    .forEach(
                            declarations -> resolveLimit(declarations.getFirst().name()));
            configuredDeclarations.getDeclarations().stream()
                    .filter(declarationFilter)
                    .forEach(entry -> resolveLimit(entry.name()));
            verified = true;
        }
    }

    public @Nullable Limit findLimit(String name) {
        Limit limit = limitsByName.get(name);
        if (limit == null) {
            limit = limitsByCanonicalName.get(Names.canonicalizeName(name));
        }
        if (limit != null || verified) {
            return limit;
        }
        // A bean is looking up the limit while the application context is still starting.
        annotationScanner.run();
        return resolveLimit(name);
    }

    /** Returns all limits, sorted by canonical name. */
    public Collection<Limit> getLimits() {
        return limitsByCanonicalName.values();
    }

    /**
     * Sets the listeners, and calls {@code onAdded} for every existing limit. The listeners are then called, never
     * concurrently, for each limit that is added or removed.
     */
    public synchronized void setListeners(Consumer<Limit> onAdded, Consumer<Limit> onRemoved) {
        addListener = onAdded;
        removeListener = onRemoved;
        getLimits().forEach(onAdded);
    }

    /** Returns whether an annotation or the configuration declares a limit named {@code name}. */
    public boolean isDeclared(String name) {
        Limit limit = findLimit(name);
        return limit != null && !isRuntimeLimit(limit);
    }

    public int countRuntimeLimits() {
        return runtimeLimitNames.size();
    }

    public boolean isRuntimeLimit(Limit limit) {
        return runtimeLimitNames.contains(Names.canonicalizeName(limit.getName()));
    }

    /**
     * Returns whether the actuator and the management API are exempt from {@code limit}, so that an operator is never
     * locked out.
     */
    public boolean exemptsManagementPaths(Limit limit) {
        return limit.getName().equals(GLOBAL) || limit.getDefinition().quota().isAdaptive() || isRuntimeLimit(limit);
    }

    /** Creates or updates a limit that no annotation or configuration declares. */
    public synchronized Limit defineRuntimeLimit(Declaration declaration) {
        Limit limit = registerLimit(declaration);
        runtimeLimitNames.add(Names.canonicalizeName(limit.getName()));
        return limit;
    }

    /** Removes a limit that {@link #defineRuntimeLimit} created. */
    public synchronized void removeRuntimeLimit(Limit limit) {
        if (runtimeLimitNames.remove(Names.canonicalizeName(limit.getName()))) {
            removeLimit(limit);
        }
    }

    private void removeLimit(Limit limit) {
        limitsByCanonicalName.remove(Names.canonicalizeName(limit.getName()));
        limitsByName.remove(limit.getName());
        removeListener.accept(limit);
    }

    /**
     * Creates a limit that is not registered, so it cannot be looked up or overridden. The starter uses such limits for
     * its internal records in a store.
     */
    public Limit createUnregisteredLimit(Declaration declaration) {
        return createLimit(declaration.name(), validateDeclaration(declaration));
    }

    private Limit createLimit(String name, LimitDefinition definition) {
        return new Limit(
                name,
                definition,
                idGenerator,
                accessLists,
                (key, crossing) -> thresholdListener.onCrossing(key, crossing));
    }

    /** Validates {@code declaration} and returns its definition, without changing the registry. */
    public LimitDefinition validateDeclaration(Declaration declaration) {
        return DefinitionParser.parseDefinition(declaration, onStoreFailure);
    }

    /** Returns the bucket ID of {@code key} under the limit {@code name}. The limit need not exist. */
    public BucketId computeBucketId(String name, String key) {
        return idGenerator.computeId(name, key, false);
    }

    private synchronized @Nullable Limit resolveLimit(String name) {
        List<Declaration> declarations = annotationDeclarations.get(Names.canonicalizeName(name));
        if (declarations == null) {
            Declaration entry = configuredDeclarations.findDeclaration(name);
            return entry == null ? null : registerLimit(entry);
        }
        // The spelling is part of Redis keys, so it must not depend on the order in which beans are discovered.
        String declaredName = declarations.stream()
                .map(Declaration::name)
                .min(Comparator.naturalOrder())
                .orElseThrow();
        return registerLimit(DefinitionParser.mergeDeclarations(declaredName, declarations)
                .withOverrides(configuredDeclarations.findDeclaration(declaredName)));
    }

    private Limit registerLimit(Declaration declaration) {
        LimitDefinition definition = validateDeclaration(declaration);
        Limit limit = limitsByCanonicalName.computeIfAbsent(
                Names.canonicalizeName(declaration.name()), name -> createLimit(declaration.name(), definition));
        limit.setDefinition(definition);
        if (limitsByName.put(limit.getName(), limit) == null) {
            addListener.accept(limit);
        }
        return limit;
    }
}
