package io.ratelimit.internal.admin.rest;

import java.util.function.Function;
import org.springframework.http.HttpMethod;
import org.springframework.http.HttpStatus;

/** One management API operation, on either web stack. {@code path} is relative to {@link ManagementApi#BASE_PATH}. */
record ApiRoute(HttpMethod method, String path, HttpStatus successStatus, Function<ApiRequest, Object> operation) {}
