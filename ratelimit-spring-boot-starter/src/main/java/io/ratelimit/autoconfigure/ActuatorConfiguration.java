package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.admin.AdminService;
import io.ratelimit.internal.admin.actuator.RateLimitsEndpoint;
import io.ratelimit.internal.admin.console.ConsoleEndpoint;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.actuate.autoconfigure.endpoint.condition.ConditionalOnAvailableEndpoint;
import org.springframework.boot.actuate.autoconfigure.endpoint.expose.EndpointExposure;
import org.springframework.boot.actuate.autoconfigure.web.server.ManagementPortType;
import org.springframework.boot.actuate.endpoint.EndpointId;
import org.springframework.boot.actuate.endpoint.web.PathMappedEndpoints;
import org.springframework.boot.actuate.endpoint.web.PathMapper;
import org.springframework.boot.actuate.endpoint.web.WebEndpointsSupplier;
import org.springframework.boot.actuate.endpoint.web.WebServerNamespace;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;

/** Registers the actuator endpoints and their supporting beans, if Spring Boot Actuator is present. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(ConditionalOnAvailableEndpoint.class)
final class ActuatorConfiguration {

    @Bean("io.ratelimit.endpoint")
    @ConditionalOnAvailableEndpoint
    RateLimitsEndpoint endpoint(AdminService admin, CallResolver callResolver) {
        return new RateLimitsEndpoint(admin, callResolver);
    }

    @Bean("io.ratelimit.console")
    @ConditionalOnAvailableEndpoint(exposure = EndpointExposure.WEB)
    ConsoleEndpoint console(ObjectProvider<WebEndpointsSupplier> endpoints, CallResolver callResolver) {
        return new ConsoleEndpoint(endpoints::getObject, callResolver);
    }

    /** Maps the console endpoint to its default path. The application's own path mappings take precedence. */
    @Bean("io.ratelimit.consolePath")
    @ConditionalOnAvailableEndpoint(endpoint = ConsoleEndpoint.class, exposure = EndpointExposure.WEB)
    PathMapper consolePath() {
        return id -> id.equals(EndpointId.of(ConsoleEndpoint.ID)) ? ConsoleEndpoint.PATH : null;
    }

    @Bean("io.ratelimit.trafficAggregator")
    @Lazy(false)
    @ConditionalOnAvailableEndpoint(endpoint = ConsoleEndpoint.class, exposure = EndpointExposure.WEB)
    TrafficAggregator trafficAggregator(LimitRegistry limits, RateLimitEngine engine) {
        return new TrafficAggregator(limits, engine);
    }

    @Bean("io.ratelimit.actuatorPaths")
    @Lazy
    ReservedPaths actuatorPaths(ObjectProvider<PathMappedEndpoints> endpointsProvider, Environment environment) {
        PathMappedEndpoints endpoints = endpointsProvider.getIfUnique();
        if (endpoints == null) {
            return ReservedPaths.union(List.of());
        }
        EndpointId healthId = EndpointId.of("health");
        List<String> healthPaths = new ArrayList<>(endpoints.getAdditionalPaths(WebServerNamespace.SERVER, healthId));
        List<String> managementPaths = new ArrayList<>(healthPaths);
        List<String> endpointPaths = new ArrayList<>(healthPaths);
        List<String> operatorPaths = new ArrayList<>();
        // If the actuator has a separate port, its paths are ordinary application paths on the main port.
        if (ManagementPortType.get(environment) == ManagementPortType.SAME) {
            Optional.ofNullable(endpoints.getPath(healthId)).ifPresent(healthPaths::add);
            Optional.ofNullable(endpoints.getPath(EndpointId.of("ratelimits"))).ifPresent(operatorPaths::add);
            Optional.ofNullable(endpoints.getPath(EndpointId.of(ConsoleEndpoint.ID)))
                    .ifPresent(operatorPaths::add);
            endpointPaths.addAll(endpoints.getAllPaths());
            managementPaths.addAll(
                    endpoints.getBasePath().isEmpty() ? endpoints.getAllPaths() : List.of(endpoints.getBasePath()));
        }
        return new ReservedPaths(healthPaths, managementPaths, endpointPaths, operatorPaths);
    }
}
