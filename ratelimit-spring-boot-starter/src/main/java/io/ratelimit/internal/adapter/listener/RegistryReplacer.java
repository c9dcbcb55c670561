package io.ratelimit.internal.adapter.listener;

import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.AbstractBeanDefinition;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;

/**
 * Replaces a framework's default endpoint registry with {@code registryClass}, which is a subclass of that registry.
 * The registry is the only extension point that covers every container, regardless of which container factory a
 * listener uses and when the listener is registered.
 */
public record RegistryReplacer(ListenerType type, Class<? extends ListenerType.AdaptingRegistry> registryClass)
        implements BeanFactoryPostProcessor {
    @Override
    public void postProcessBeanFactory(ConfigurableListableBeanFactory beanFactory) {
        String beanName = type.getRegistryBeanName();
        if (beanFactory instanceof BeanDefinitionRegistry definitionRegistry
                && definitionRegistry.containsBeanDefinition(beanName)
                && isFrameworkDefault(definitionRegistry.getBeanDefinition(beanName))) {
            definitionRegistry.removeBeanDefinition(beanName);
            definitionRegistry.registerBeanDefinition(
                    beanName,
                    new RootBeanDefinition(registryClass, AbstractBeanDefinition.AUTOWIRE_CONSTRUCTOR, false));
        }
    }

    /**
     * Returns whether {@code definition} is the framework's default registry. Spring JMS declares its registry with a
     * factory method, and the other frameworks declare theirs by class name.
     */
    private boolean isFrameworkDefault(BeanDefinition definition) {
        return "defaultJmsListenerEndpointRegistry".equals(definition.getFactoryMethodName())
                || registryClass.getSuperclass().getName().equals(definition.getBeanClassName());
    }
}
