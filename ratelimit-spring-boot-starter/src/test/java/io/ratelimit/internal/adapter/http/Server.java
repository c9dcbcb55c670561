package io.ratelimit.internal.adapter.http;

import java.util.List;
import java.util.stream.Stream;
import org.springframework.boot.jetty.reactive.JettyReactiveWebServerFactory;
import org.springframework.boot.jetty.servlet.JettyServletWebServerFactory;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.boot.tomcat.reactive.TomcatReactiveWebServerFactory;
import org.springframework.boot.tomcat.servlet.TomcatServletWebServerFactory;
import org.springframework.context.annotation.Bean;

/** The tested combinations of web server and web stack. */
public enum Server {
    TOMCAT("servlet", Tomcat.class),
    JETTY("servlet", Jetty.class),
    NETTY("reactive", Netty.class),
    REACTIVE_TOMCAT("reactive", ReactiveTomcat.class),
    REACTIVE_JETTY("reactive", ReactiveJetty.class);

    private final String applicationType;
    private final Class<?> factoryConfiguration;

    Server(String applicationType, Class<?> factoryConfiguration) {
        this.applicationType = applicationType;
        this.factoryConfiguration = factoryConfiguration;
    }

    public TestApp start(List<Class<?>> classes, String... properties) {
        return TestApp.start(appendServerFactory(classes), toPropertyLines(properties));
    }

    public TestApp startSecuredApp(List<Class<?>> classes, String... properties) {
        return TestApp.startSecuredApp(appendServerFactory(classes), toPropertyLines(properties));
    }

    private List<Class<?>> appendServerFactory(List<Class<?>> classes) {
        return Stream.concat(classes.stream(), Stream.<Class<?>>of(factoryConfiguration))
                .toList();
    }

    /** Returns the application type property and {@code properties}, split into one property per line. */
    private List<String> toPropertyLines(String... properties) {
        return Stream.concat(
                        Stream.of("spring.main.web-application-type=" + applicationType),
                        Stream.of(properties).flatMap(String::lines))
                .filter(line -> !line.isBlank())
                .toList();
    }

    static class Tomcat {
        @Bean
        TomcatServletWebServerFactory server() {
            return new TomcatServletWebServerFactory();
        }
    }

    static class Jetty {
        @Bean
        JettyServletWebServerFactory server() {
            return new JettyServletWebServerFactory();
        }
    }

    static class Netty {
        @Bean
        NettyReactiveWebServerFactory server() {
            return new NettyReactiveWebServerFactory();
        }
    }

    static class ReactiveTomcat {
        @Bean
        TomcatReactiveWebServerFactory server() {
            return new TomcatReactiveWebServerFactory();
        }
    }

    static class ReactiveJetty {
        @Bean
        JettyReactiveWebServerFactory server() {
            return new JettyReactiveWebServerFactory();
        }
    }
}
