package io.ratelimit.internal.adapter.http;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.TestHttpClient;

/** A client for {@code /actuator/ratelimits}. */
public record ActuatorClient(TestHttpClient http) {
    /** Properties that expose the endpoint, including its write operations, and the health details. */
    public static final String PROPERTIES = """
            management.endpoints.web.exposure.include=ratelimits,health
            management.endpoint.ratelimits.access=unrestricted
            management.endpoint.health.show-details=always
            """;

    private static final String BASE_PATH = "/actuator/ratelimits/";

    public static ActuatorClient of(TestApp app) {
        return new ActuatorClient(app.getHttpClient());
    }

    public <T> T readJsonValue(String path, String jsonPath) {
        return JsonPath.read(http.get(BASE_PATH + path).body(), jsonPath);
    }

    /** Posts {@code json} to {@code path}, after replacing its single quotes with double quotes. */
    public TestHttpClient.Reply post(String path, String json) {
        return http.sendRequest("POST", BASE_PATH + path, json.replace('\'', '"'));
    }

    public TestHttpClient.Reply delete(String path) {
        return http.sendRequest("DELETE", BASE_PATH + path, null);
    }
}
