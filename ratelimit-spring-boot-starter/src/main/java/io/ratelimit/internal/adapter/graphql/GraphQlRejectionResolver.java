package io.ratelimit.internal.adapter.graphql;

import graphql.ErrorClassification;
import graphql.GraphQLError;
import graphql.GraphqlErrorBuilder;
import graphql.schema.DataFetchingEnvironment;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import java.util.List;
import org.springframework.graphql.execution.DataFetcherExceptionResolver;
import org.springframework.graphql.execution.SubscriptionExceptionResolver;
import reactor.core.publisher.Mono;

/**
 * Converts a rejection to a GraphQL error whose extensions contain the error code and the retry delay. The
 * application's resolvers take precedence.
 */
public final class GraphQlRejectionResolver implements DataFetcherExceptionResolver, SubscriptionExceptionResolver {

    @Override
    public Mono<List<GraphQLError>> resolveException(Throwable exception, DataFetchingEnvironment environment) {
        return toGraphQlErrors(exception, GraphqlErrorBuilder.newError(environment));
    }

    @Override
    public Mono<List<GraphQLError>> resolveException(Throwable exception) {
        return toGraphQlErrors(exception, GraphqlErrorBuilder.newError());
    }

    static Mono<List<GraphQLError>> toGraphQlErrors(Throwable exception, GraphqlErrorBuilder<?> errorBuilder) {
        return Mono.justOrEmpty(RateLimitExceptionFinder.findRateLimitException(exception))
                .map(HttpError::of)
                .map(error -> List.of(errorBuilder
                        .message("%s", error.message())
                        .errorType(ErrorClassification.errorClassification(error.code()))
                        .extensions(error.toAttributeMap())
                        .build()));
    }
}
