package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.grpc.GrpcStatuses;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Recognizes the requests of Spring Boot's gRPC servlet, and reads and writes the status of their responses. */
final class GrpcServlet {
    private static final String SERVLET_NAME = "grpcServletRegistration";

    private GrpcServlet() {}

    static boolean isTargetOf(HttpServletRequest request) {
        return "POST".equals(request.getMethod())
                && SERVLET_NAME.equals(request.getHttpServletMapping().getServletName());
    }

    /** Returns the status of a gRPC call, which is in the headers if the response has no body. */
    static @Nullable String findStatus(HttpServletResponse response) {
        return Optional.ofNullable(response.getTrailerFields())
                .map(Supplier::get)
                .map(trailers -> trailers.get(GrpcStatuses.STATUS_HEADER))
                .orElseGet(() -> response.getHeader(GrpcStatuses.STATUS_HEADER));
    }

    static void writeRejection(HttpServletResponse response, RateLimitException exception) {
        Map<String, String> statusFields = GrpcStatuses.toHttpFields(exception);
        response.setContentType("application/grpc");
        if (GrpcStatuses.SERVLET_SENDS_TRAILERS_ONLY) {
            statusFields.forEach(response::setHeader);
        } else {
            response.setTrailerFields(() -> statusFields);
        }
    }
}
