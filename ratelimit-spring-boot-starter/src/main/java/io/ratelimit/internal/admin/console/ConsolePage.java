package io.ratelimit.internal.admin.console;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Base64;
import java.util.List;
import java.util.stream.Collectors;
import org.springframework.core.io.ClassPathResource;

/**
 * Builds the console as one HTML document with inline styles and scripts. The document's Content-Security-Policy allows
 * only these styles and scripts, by their hashes.
 */
final class ConsolePage {
    private static final List<String> SCRIPT_FILES = List.of(
            "dom.js",
            "format.js",
            "actuator.js",
            "actions.js",
            "charts.js",
            "history.js",
            "lists.js",
            "overview.js",
            "sizing.js",
            "limit.js",
            "lookup.js",
            "caller.js",
            "main.js");

    private ConsolePage() {}

    static byte[] buildPage() {
        String style = readResource("console.css");
        String script = SCRIPT_FILES.stream()
                .map(ConsolePage::readResource)
                .collect(Collectors.joining("\n", "'use strict';\n", ""));
        return readResource("console.html")
                .replace("@STYLE_HASH@", computeCspHash(style))
                .replace("@SCRIPT_HASH@", computeCspHash(script))
                .replace("@STYLE@", style)
                .replace("@SCRIPT@", script)
                .getBytes(UTF_8);
    }

    /**
     * Reads a resource and converts CRLF to LF. A browser normalizes line endings to LF before it computes a CSP hash,
     * and a Git checkout may contain CRLF.
     */
    private static String readResource(String fileName) {
        try {
            return new ClassPathResource(fileName, ConsolePage.class)
                    .getContentAsString(UTF_8)
                    .replace("\r\n", "\n");
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static String computeCspHash(String inlineContent) {
        try {
            return "sha256-"
                    + Base64.getEncoder()
                            .encodeToString(MessageDigest.getInstance("SHA-256").digest(inlineContent.getBytes(UTF_8)));
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException(e);
        }
    }
}
