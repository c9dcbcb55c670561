package io.ratelimit.internal.platform.boot;

import java.util.function.Consumer;
import java.util.stream.Stream;
import org.springframework.beans.factory.config.RuntimeBeanReference;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/**
 * Registers a customizer for each of Spring Boot's HTTP client builders. The customizer interfaces moved to other
 * packages in Spring Boot 4, so proxies implement them.
 */
public final class BootCustomizers implements ImportBeanDefinitionRegistrar {
    /** The name of the {@link Consumer} bean that receives each client builder or {@code RestTemplate}. */
    public static final String CUSTOMIZER_BEAN_NAME = "io.ratelimit.clientCustomizer";

    static Stream<Class<?>> findCustomizerTypes() {
        return Stream.of(
                        BootTypes.REST_CLIENT_CUSTOMIZER,
                        BootTypes.REST_TEMPLATE_CUSTOMIZER,
                        BootTypes.WEB_CLIENT_CUSTOMIZER)
                .filter(type -> ClassUtils.isPresent(
                        type == BootTypes.WEB_CLIENT_CUSTOMIZER
                                ? "org.springframework.web.reactive.function.client.WebClient"
                                : "org.springframework.web.client.RestClient",
                        BootCustomizers.class.getClassLoader()))
                .flatMap(type -> type.findClass().stream());
    }

    @Override
    public void registerBeanDefinitions(AnnotationMetadata importingClassMetadata, BeanDefinitionRegistry registry) {
        findCustomizerTypes().forEach(type -> {
            RootBeanDefinition customizerDefinition = new RootBeanDefinition(BootCustomizers.class);
            customizerDefinition.setFactoryMethodName("createCustomizer");
            customizerDefinition.setTargetType(type);
            customizerDefinition.getConstructorArgumentValues().addIndexedArgumentValue(0, type);
            customizerDefinition
                    .getConstructorArgumentValues()
                    .addIndexedArgumentValue(1, new RuntimeBeanReference(CUSTOMIZER_BEAN_NAME));
            registry.registerBeanDefinition(
                    "io.ratelimit." + StringUtils.uncapitalize(type.getSimpleName()), customizerDefinition);
        });
    }

    public static Object createCustomizer(Class<?> type, Consumer<Object> customizer) {
        return BootProxy.of(type, "customize", arguments -> {
            customizer.accept(arguments[0]);
            return arguments[0];
        });
    }
}
