package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.adapter.http.WebStack;
import org.springframework.boot.tomcat.servlet.TomcatServletWebServerFactory;
import org.springframework.context.annotation.Bean;

class TomcatTest extends ServletSuite {

    @Override
    protected WebStack getStack() {
        return ServletStack.createWebStack(ServerConfiguration.class);
    }

    static class ServerConfiguration {
        @Bean
        TomcatServletWebServerFactory tomcat() {
            return new TomcatServletWebServerFactory();
        }
    }
}
