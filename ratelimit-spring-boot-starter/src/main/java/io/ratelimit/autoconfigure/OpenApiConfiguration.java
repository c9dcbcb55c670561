package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.aop.LimitedMethodRegistry;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.openapi.RateLimitOpenApiCustomizer;
import io.ratelimit.internal.policy.PolicyService;
import org.springdoc.core.customizers.GlobalOperationCustomizer;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Adds the limits to the OpenAPI document, if springdoc is present. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(GlobalOperationCustomizer.class)
@ConditionalOnBean(WebSupport.class)
final class OpenApiConfiguration {
    @Bean("io.ratelimit.docs")
    RateLimitOpenApiCustomizer docs(
            LimitedMethodRegistry methodRegistry, WebSupport webSupport, PolicyService policyService) {
        RateLimitOpenApiCustomizer docs = new RateLimitOpenApiCustomizer(methodRegistry, webSupport);
        policyService.getRegistry().setChangeListener(docs::invalidateCachedDocuments);
        return docs;
    }
}
