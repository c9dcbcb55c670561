package io.ratelimit.autoconfigure;

import io.ratelimit.internal.adapter.graphql.GraphQlCallInterceptor;
import io.ratelimit.internal.adapter.graphql.GraphQlRejectionResolver;
import io.ratelimit.internal.adapter.stomp.StompCallInterceptor;
import io.ratelimit.internal.adapter.stomp.StompRejectionHandler;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.spi.Ticker;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.MessageChannel;

/** Registers the call interceptors and rejection handlers for STOMP and GraphQL, if the application uses them. */
@Configuration(proxyBeanMethods = false)
final class MessagingConfiguration {

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(
            name = {"org.springframework.web.socket.WebSocketHandler", "org.springframework.messaging.Message"})
    @ConditionalOnBean(name = "stompWebSocketHandlerMapping")
    static final class WithStomp {
        @Bean("io.ratelimit.stompCalls")
        static StompCallInterceptor stompCallInterceptor(
                ObjectProvider<CallResolver> callResolver, ObjectProvider<StompRejectionHandler> rejectionHandler) {
            return new StompCallInterceptor(callResolver::getObject, rejectionHandler::getObject);
        }

        @Bean("io.ratelimit.stompRejections")
        StompRejectionHandler stompRejectionHandler(BeanFactory beanFactory, LimitRegistry limits, Ticker ticker) {
            return new StompRejectionHandler(
                    () -> beanFactory.getBean("clientOutboundChannel", MessageChannel.class),
                    limits.getAccessLists(),
                    ticker);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(
            name = {
                "org.springframework.graphql.execution.DataFetcherExceptionResolver",
                "org.springframework.http.HttpStatus"
            })
    static final class WithGraphQl {
        @Bean("io.ratelimit.graphQlRejections")
        GraphQlRejectionResolver graphQlRejectionResolver() {
            return new GraphQlRejectionResolver();
        }

        @Bean("io.ratelimit.graphQlCalls")
        GraphQlCallInterceptor graphQlCallInterceptor(CallResolver callResolver, LimitRegistry limits, Ticker ticker) {
            return new GraphQlCallInterceptor(callResolver, limits.getAccessLists(), ticker);
        }
    }
}
