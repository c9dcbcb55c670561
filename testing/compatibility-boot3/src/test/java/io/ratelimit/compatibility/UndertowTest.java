package io.ratelimit.compatibility;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.web.embedded.undertow.UndertowServletWebServerFactory;
import org.springframework.context.annotation.Bean;

@Tag("mvc")
class UndertowTest {

    @EnableAutoConfiguration
    static class UndertowApplication {
        @Bean
        UndertowServletWebServerFactory server() {
            return new UndertowServletWebServerFactory();
        }
    }

    @Test
    void startupFailsOnUndertow() {
        SpringApplicationBuilder application = new SpringApplicationBuilder(UndertowApplication.class)
                .properties("server.address=127.0.0.1", "server.port=0", "ratelimit.store=memory");

        assertThatThrownBy(() -> application.run().close()).hasStackTraceContaining("is Undertow");
    }
}
