package io.ratelimit.internal.adapter.grpc;

import io.grpc.BindableService;
import io.grpc.MethodDescriptor;
import io.grpc.ServerMethodDefinition;
import io.ratelimit.internal.adapter.http.GrpcMethods;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.util.function.SingletonSupplier;

/** The methods of the application's gRPC service beans. */
public final class ServiceMethods implements GrpcMethods {
    private final Supplier<Set<String>> unaryPaths;

    /** Reads {@code services} at the first request, when every service bean exists. */
    public ServiceMethods(ObjectProvider<BindableService> services) {
        this.unaryPaths = SingletonSupplier.of(() -> services.stream()
                .flatMap(service -> service.bindService().getMethods().stream())
                .map(ServerMethodDefinition::getMethodDescriptor)
                .filter(method -> method.getType() == MethodDescriptor.MethodType.UNARY)
                .map(method -> "/" + method.getFullMethodName())
                .collect(Collectors.toUnmodifiableSet()));
    }

    @Override
    public boolean isUnaryMethod(String path) {
        return unaryPaths.get().contains(path);
    }
}
