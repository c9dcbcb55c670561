package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import com.networknt.schema.InputFormat;
import com.networknt.schema.Schema;
import com.networknt.schema.SchemaLocation;
import com.networknt.schema.SchemaRegistry;
import com.networknt.schema.SchemaRegistryConfig;
import com.networknt.schema.dialect.Dialects;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import tools.jackson.databind.JsonNode;

/** Validates responses against docs/openapi.yaml. */
final class OpenApi {
    private static final Schema DOCUMENT = loadDocument();

    private OpenApi() {}

    private static Schema loadDocument() {
        try {
            return SchemaRegistry.withDialect(
                            Dialects.getOpenApi31(),
                            registry -> registry.schemaRegistryConfig(SchemaRegistryConfig.builder()
                                    .formatAssertionsEnabled(true)
                                    .build()))
                    .getSchema(
                            SchemaLocation.of("urn:openapi"),
                            Files.readString(Path.of("../docs/openapi.yaml")),
                            InputFormat.YAML);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Asserts that {@code reply} matches the OpenAPI document. {@code path} is relative to the API's base path. */
    static void assertResponseIsDocumented(String method, String path, Reply reply) {
        String pathTemplate = path.replaceFirst("\\?.*", "")
                .replaceFirst("^/(?!global$|check$|history)[^/]+", "/{id}")
                .replaceFirst("^/history/[^/]+", "/history/{id}");
        JsonNode responseNode = DOCUMENT.getSchemaNode()
                .path("paths")
                .path(ManagementApi.BASE_PATH + pathTemplate)
                .path(method.toLowerCase(Locale.ROOT))
                .path("responses")
                .path(String.valueOf(reply.status()));
        assertThat(responseNode.has("$ref"))
                .as("OpenAPI document for %s %s defines the response %s", method, pathTemplate, reply)
                .isTrue();
        JsonNode contentNode = DOCUMENT.getSchemaNode()
                .at(responseNode.path("$ref").asString().substring(1))
                .path("content");
        String schemaReference = contentNode
                .required(reply.getHeader("Content-Type").replaceFirst(";.*", ""))
                .at("/schema/$ref")
                .asString();
        assertThat(DOCUMENT.getRefSchema(SchemaLocation.Fragment.of(schemaReference))
                        .validate(reply.body(), InputFormat.JSON))
                .as(reply.body())
                .isEmpty();
    }
}
