package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.adapter.http.WebStack;
import org.junit.jupiter.api.Tag;
import org.springframework.boot.jetty.servlet.JettyServletWebServerFactory;
import org.springframework.context.annotation.Bean;

@Tag("slow")
class JettyTest extends ServletSuite {
    @Override
    protected WebStack getStack() {
        return ServletStack.createWebStack(ServerConfiguration.class);
    }

    static class ServerConfiguration {
        @Bean
        JettyServletWebServerFactory jetty() {
            return new JettyServletWebServerFactory();
        }
    }
}
