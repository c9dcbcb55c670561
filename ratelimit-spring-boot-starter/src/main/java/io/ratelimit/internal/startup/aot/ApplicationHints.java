package io.ratelimit.internal.startup.aot;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.definition.Attribute;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.aot.hint.BindingReflectionHintsRegistrar;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.ReflectionHints;
import org.springframework.beans.factory.aot.BeanFactoryInitializationAotContribution;
import org.springframework.beans.factory.aot.BeanFactoryInitializationAotProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.annotation.MergedAnnotation;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.env.Environment;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Registers reflection hints for the application's limits: fallback methods, records that are used as keys, and the
 * types that expressions read.
 */
final class ApplicationHints implements BeanFactoryInitializationAotProcessor {

    private static final Pattern BEAN_REFERENCE_PATTERN = Pattern.compile("@(?:'([^']+)'|(\\w+))");

    @Override
    public BeanFactoryInitializationAotContribution processAheadOfTime(ConfigurableListableBeanFactory beanFactory) {
        return (generationContext, initializationCode) ->
                registerHints(generationContext.getRuntimeHints().reflection(), beanFactory);
    }

    static void registerHints(ReflectionHints hints, ConfigurableListableBeanFactory beanFactory) {
        Environment environment = beanFactory.getBean(Environment.class);
        List<String> expressions = new ArrayList<>(Binder.get(environment)
                .bind("ratelimit.limits", Bindable.mapOf(String.class, String.class))
                .orElseGet(Map::of)
                .values());
        Arrays.stream(beanFactory.getBeanDefinitionNames())
                .flatMap(beanName -> findBeanClass(beanName, beanFactory))
                .filter(type -> AnnotationUtils.isCandidateClass(type, RateLimited.class))
                .flatMap(type -> registerLimitedClass(hints, type).stream())
                .flatMap(annotation -> Attribute.listAttributes(Attribute::isExpression).stream()
                        .map(attribute ->
                                (String) requireNonNull(AnnotationUtils.getValue(annotation, attribute.toCamelCase()))))
                .forEach(expression -> expressions.add(environment.resolvePlaceholders(expression)));
        expressions.stream()
                .flatMap(
                        expression -> BEAN_REFERENCE_PATTERN.matcher(expression).results())
                .map(match -> requireNonNullElseGet(match.group(1), () -> match.group(2)))
                .filter(beanFactory::containsBean)
                .flatMap(beanName -> findBeanClass(beanName, beanFactory))
                .forEach(type -> registerReferencedBean(hints, type));
    }

    private static Stream<Class<?>> findBeanClass(String beanName, ConfigurableListableBeanFactory beanFactory) {
        Class<?> type = beanFactory.getType(beanName, false);
        return type == null ? Stream.empty() : Stream.of(ClassUtils.getUserClass(type));
    }

    /**
     * Registers hints for {@code type}, and returns the {@link RateLimited} annotations on the class and its methods.
     * If there are any, every method is registered, because configuration can name any of them as a fallback at run
     * time.
     */
    private static List<RateLimited> registerLimitedClass(ReflectionHints hints, Class<?> type) {
        List<RateLimited> classAnnotations = findLimitAnnotations(type);
        List<RateLimited> allAnnotations = new ArrayList<>(classAnnotations);
        Method[] methods = ReflectionUtils.getUniqueDeclaredMethods(type, ReflectionUtils.USER_DECLARED_METHODS);
        for (Method method : methods) {
            List<RateLimited> methodAnnotations = findLimitAnnotations(method);
            allAnnotations.addAll(methodAnnotations);
            if (!methodAnnotations.isEmpty()
                    || (!classAnnotations.isEmpty() && Modifier.isPublic(method.getModifiers()))) {
                registerValueTypes(hints, method.getGenericParameterTypes());
                registerValueTypes(hints, method.getGenericReturnType());
            }
        }
        if (!allAnnotations.isEmpty()) {
            Arrays.stream(methods).forEach(method -> hints.registerMethod(method, ExecutableMode.INVOKE));
        }
        return allAnnotations;
    }

    private static void registerReferencedBean(ReflectionHints hints, Class<?> beanClass) {
        hints.registerType(beanClass, MemberCategory.INVOKE_PUBLIC_METHODS);
        Arrays.stream(beanClass.getMethods())
                .filter(ReflectionUtils.USER_DECLARED_METHODS::matches)
                .forEach(method -> registerValueTypes(hints, method.getGenericReturnType()));
    }

    /**
     * Registers the public methods and the nested properties of {@code types}, because an expression may call a value's
     * methods and read its properties to any depth.
     */
    private static void registerValueTypes(ReflectionHints hints, java.lang.reflect.Type... types) {
        new BindingReflectionHintsRegistrar().registerReflectionHints(hints, types);
        Arrays.stream(types)
                .map(type -> ResolvableType.forType(type).toClass())
                .filter(type -> !type.isPrimitive() && !type.isArray() && type.getCanonicalName() != null)
                .forEach(type -> hints.registerType(type, MemberCategory.INVOKE_PUBLIC_METHODS));
    }

    private static List<RateLimited> findLimitAnnotations(AnnotatedElement element) {
        return MergedAnnotations.from(element, MergedAnnotations.SearchStrategy.TYPE_HIERARCHY).stream(
                        RateLimited.class)
                .map(MergedAnnotation::synthesize)
                .toList();
    }
}
