package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.listener.ListenerLimits;
import io.ratelimit.internal.adapter.listener.ListenerType;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitPlan;
import io.ratelimit.internal.expression.ExpressionParser;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedObject;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.env.PropertyResolver;

/**
 * Declares the limits of every annotated bean, and creates and caches the {@link InvocationStrategy} of each limited
 * method.
 */
public final class LimitedMethodRegistry implements ListenerLimits {

    private final ConfigurableListableBeanFactory beanFactory;
    private final PropertyResolver propertyResolver;
    private final RateLimitAdvisor advisor;
    private final LimitRegistry limits;
    private final ExpressionParser expressionParser;
    private final RateLimitEngine engine;
    private final CallResolver callResolver;
    private final AnnotationDeclarations declarations;

    /**
     * The strategies, keyed by target class and then by invoked method. An empty value means that the method has no
     * limits.
     */
    private volatile Map<Class<?>, Map<Method, Optional<InvocationStrategy>>> strategyCache = new ConcurrentHashMap<>();

    private volatile boolean definitionsRead;

    public LimitedMethodRegistry(
            ConfigurableListableBeanFactory beanFactory,
            PropertyResolver propertyResolver,
            RateLimitAdvisor advisor,
            LimitRegistry limits,
            RateLimitEngine engine,
            ExpressionParser expressionParser,
            CallResolver callResolver) {
        this.beanFactory = beanFactory;
        this.propertyResolver = propertyResolver;
        this.advisor = advisor;
        this.limits = limits;
        this.expressionParser = expressionParser;
        this.engine = engine;
        this.callResolver = callResolver;
        this.declarations = new AnnotationDeclarations(propertyResolver, limits);
    }

    /**
     * Declares the limits of all annotations that have not been declared yet. The first call also scans the bean
     * definitions, so that the limits of lazy beans are validated at startup.
     */
    public void declareLimits() {
        if (!definitionsRead) {
            for (String beanName : beanFactory.getBeanDefinitionNames()) {
                Class<?> beanType = beanFactory.getBeanDefinition(beanName).isAbstract()
                        ? null
                        : beanFactory.getType(beanName, false);
                // Skips abstract types, because limit names are derived from the concrete class of the bean, which is
                // not known yet.
                if (beanType != null
                        && !Modifier.isAbstract(beanType.getModifiers())
                        && !Proxy.isProxyClass(beanType)) {
                    advisor.classCache.findLimitedClasses(beanType);
                }
            }
            definitionsRead = true;
        }
        declarations.declareLimits(advisor.classCache.listLimitedClasses());
    }

    /**
     * Creates a copy of this registry that declares its limits in {@code dryRunLimits}, for validating a configuration
     * refresh. The limits keep their names, and placeholders are resolved against the current properties.
     */
    public LimitedMethodRegistry createDryRunCopy(LimitRegistry dryRunLimits) {
        LimitedMethodRegistry dryRunCopy = new LimitedMethodRegistry(
                beanFactory, propertyResolver, advisor, dryRunLimits, engine, expressionParser, callResolver);
        dryRunCopy.declarations.copyDeclarationsFrom(declarations);
        return dryRunCopy;
    }

    /**
     * Applies a refreshed configuration that has been validated with {@link #createDryRunCopy}. Clears the strategy
     * cache, so that each method's strategy is created again on its next use.
     */
    public void redeclareLimits(LimitRegistry.DeclarationSource refreshedLimits) {
        declarations.redeclareLimits(refreshedLimits);
        strategyCache = new ConcurrentHashMap<>();
    }

    /**
     * Validates the limits of every annotated method, and verifies that the proxy of each bean intercepts those
     * methods.
     */
    public void validateMethods() {
        declareLimits();
        for (AnnotatedClass annotatedClass : advisor.classCache.listLimitedClasses()) {
            annotatedClass.methods().keySet().forEach(method -> findStrategy(annotatedClass.type(), method));
        }
        for (String beanName : beanFactory.getBeanDefinitionNames()) {
            Object bean = beanFactory.getSingleton(beanName);
            if (bean != null && !(bean instanceof ScopedObject)) {
                advisor.classCache
                        .findLimitedClasses(resolveTargetClass(bean))
                        .forEach(
                                annotatedClass -> ProxyValidator.validateBean(beanName, bean, annotatedClass, advisor));
            }
        }
    }

    private Class<?> resolveTargetClass(Object bean) {
        Object target = advisor.isAdvisedProxy(bean) ? AopProxyUtils.getSingletonTarget(bean) : null;
        return target == null ? bean.getClass() : resolveTargetClass(target);
    }

    /** Returns the limit bindings of {@code invokedMethod}, or an empty list if the method has no limits. */
    public List<LimitBinding> getBindings(Class<?> targetClass, Method invokedMethod) {
        InvocationStrategy strategy = findStrategy(targetClass, invokedMethod);
        return strategy == null ? List.of() : strategy.getLimitedMethod().plan().bindings();
    }

    /**
     * Returns whether the limits of {@code invokedMethod} read the current request from the calling thread. Returns
     * false for a method that has no limits, and for a publisher, whose limits read the Reactor context.
     */
    public boolean usesCallerThread(Class<?> targetClass, Method invokedMethod) {
        InvocationStrategy strategy = findStrategy(targetClass, invokedMethod);
        return strategy instanceof SynchronousStrategy || strategy instanceof FutureStrategy;
    }

    /** Returns the strategy for {@code invokedMethod}, or null if the method has no limits. */
    @Nullable
    InvocationStrategy findStrategy(Class<?> targetClass, Method invokedMethod) {
        Map<Class<?>, Map<Method, Optional<InvocationStrategy>>> strategyCache = this.strategyCache;
        Map<Method, Optional<InvocationStrategy>> strategiesByMethod = strategyCache.get(targetClass);
        Optional<InvocationStrategy> strategy =
                strategiesByMethod == null ? null : strategiesByMethod.get(invokedMethod);
        if (strategy == null) {
            strategy = Optional.ofNullable(advisor.classCache.findLimitingClass(targetClass, invokedMethod))
                    .map(annotatedClass -> createStrategy(annotatedClass, invokedMethod));
            strategyCache
                    .computeIfAbsent(targetClass, type -> new ConcurrentHashMap<>())
                    .put(invokedMethod, strategy);
        }
        return strategy.orElse(null);
    }

    private InvocationStrategy createStrategy(AnnotatedClass annotatedClass, Method invokedMethod) {
        ProxyValidator.validateMethods(annotatedClass, advisor);
        declareLimits();
        Method method = AopUtils.getMostSpecificMethod(invokedMethod, annotatedClass.type());
        List<LimitBinding> bindings = new ArrayList<>();
        Map<Limit, FallbackMethod> fallbacks = new LinkedHashMap<>();
        for (AnnotationUsage usage : requireNonNull(annotatedClass.methods().get(method))) {
            Declaration declaration = declarations.getEffectiveDeclaration(usage);
            Limit limit = limits.getDeclaredLimit(declaration.name());
            // An outbound limit models a provider's quota, so by default it has one global bucket and sends no quota
            // headers, even on a controller.
            boolean perCaller = annotatedClass.isController()
                    && !(limit.getDefinition().outbound() && declaration.getValue(Attribute.DIRECTION) != null);
            bindings.add(new LimitBinding(
                    limit,
                    declaration,
                    AnnotationUsage.formatSignature(annotatedClass.type(), method),
                    perCaller ? "caller" : BucketKey.ALL,
                    perCaller,
                    expressionParser.createMethodCompiler(
                            method, usage.source() instanceof Method annotatedMethod ? annotatedMethod : method)));
            limit.addBinding(bindings.getLast().toDescriptor());
            ConfigValue fallbackName = declaration.getValue(Attribute.FALLBACK_METHOD);
            if (fallbackName != null) {
                fallbacks.put(limit, FallbackMethod.of(fallbackName, annotatedClass.type(), method));
            }
        }
        if (bindings.stream()
                .anyMatch(binding -> binding.getLimit().getDefinition().quota().isConcurrency())) {
            ProxyValidator.requireObservableCompletion(annotatedClass, method, beanFactory);
        }
        boolean isMappedHandler = annotatedClass.isController() && AnnotatedClass.isMappedHandler(method);

        LimitedMethod limitedMethod = new LimitedMethod(
                method,
                isMappedHandler,
                advisor.isHandledByWeaver(method),
                LimitPlan.of(bindings),
                fallbacks,
                engine,
                callResolver);
        InvocationStrategy strategy = InvocationStrategy.of(method, annotatedClass.type(), limitedMethod);
        Optional<ListenerType> listenerType = ListenerType.findByMethod(method);
        listenerType.ifPresent(presentType ->
                ListenerValidator.validateMethod(presentType, annotatedClass.type(), limitedMethod, beanFactory));
        return listenerType.isPresent() ? new ListenerStrategy(strategy) : strategy;
    }

    @Override
    public boolean hasLimitedListener(Class<?> beanClass) {
        return !findListeners(beanClass).isEmpty();
    }

    @Override
    public void requireFallbacks(Class<?> beanClass, String reason) {
        findListeners(beanClass).forEach(listener -> ListenerValidator.requireFallback(beanClass, listener, reason));
    }

    private List<LimitedMethod> findListeners(Class<?> beanClass) {
        return advisor.classCache.findLimitedClasses(beanClass).stream()
                .flatMap(annotatedClass -> annotatedClass.methods().keySet().stream()
                        .map(method -> findStrategy(annotatedClass.type(), method)))
                .filter(ListenerStrategy.class::isInstance)
                .map(strategy -> requireNonNull(strategy).getLimitedMethod())
                .toList();
    }
}
