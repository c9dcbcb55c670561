package io.ratelimit.autoconfigure;

import io.grpc.BindableService;
import io.grpc.ServerBuilder;
import io.ratelimit.internal.adapter.grpc.GrpcCallInterceptor;
import io.ratelimit.internal.adapter.grpc.GrpcDenylistInterceptor;
import io.ratelimit.internal.adapter.grpc.GrpcOverloadLimit;
import io.ratelimit.internal.adapter.grpc.GrpcSupport;
import io.ratelimit.internal.adapter.grpc.ServiceMethods;
import io.ratelimit.internal.adapter.grpc.ServletClientPropagator;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.expression.ExpressionParser;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.grpc.server.GlobalServerInterceptor;
import org.springframework.grpc.server.ServerBuilderCustomizer;

/** Registers the global interceptors for Spring Boot's gRPC server. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(name = "org.springframework.grpc.server.GlobalServerInterceptor")
final class GrpcConfiguration {

    @Bean("io.ratelimit.grpc")
    GrpcSupport grpcSupport(
            RateLimitEngine engine,
            LimitRegistry limits,
            ClientAddressResolver addressResolver,
            IdentityResolver identityResolver) {
        return new GrpcSupport(engine, limits.getAccessLists(), addressResolver, identityResolver);
    }

    @Bean("io.ratelimit.grpcOverload")
    GrpcOverloadLimit grpcOverloadLimit(
            LimitRegistry limits, ExpressionParser expressionParser, RateLimitEngine engine, ServiceMethods methods) {
        return new GrpcOverloadLimit(limits, expressionParser, engine, methods);
    }

    @Bean("io.ratelimit.grpcServletClients")
    @ConditionalOnClass(name = "io.grpc.servlet.jakarta.GrpcServlet")
    <B extends ServerBuilder<B>> ServerBuilderCustomizer<B> grpcServletClientPropagator() {
        return builder -> builder.addStreamTracerFactory(new ServletClientPropagator());
    }

    @Bean("io.ratelimit.grpcMethods")
    ServiceMethods grpcMethods(ObjectProvider<BindableService> services) {
        return new ServiceMethods(services);
    }

    @Bean("io.ratelimit.grpcDenylist")
    @GlobalServerInterceptor
    GrpcDenylistInterceptor grpcDenylistInterceptor(GrpcSupport support) {
        return new GrpcDenylistInterceptor(support);
    }

    @Bean("io.ratelimit.grpcCalls")
    @GlobalServerInterceptor
    GrpcCallInterceptor grpcCallInterceptor(GrpcSupport support, GrpcOverloadLimit overloadLimit) {
        return new GrpcCallInterceptor(support, overloadLimit);
    }
}
