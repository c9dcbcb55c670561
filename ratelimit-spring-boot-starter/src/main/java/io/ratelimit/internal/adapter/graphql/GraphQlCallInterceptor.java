package io.ratelimit.internal.adapter.graphql;

import graphql.ExecutionResult;
import graphql.GraphqlErrorBuilder;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.caller.ReactiveIdentities;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.spi.Ticker;
import java.util.Optional;
import org.springframework.graphql.server.WebGraphQlInterceptor;
import org.springframework.graphql.server.WebGraphQlRequest;
import org.springframework.graphql.server.WebGraphQlResponse;
import org.springframework.graphql.support.DefaultExecutionGraphQlResponse;
import reactor.core.publisher.Mono;

/**
 * Updates the {@link CallContext} with the user that a GraphQL interceptor has authenticated, for example from the
 * first message of a WebSocket connection. Also rejects each operation of a denylisted caller, whose connection may
 * already be open.
 */
public final class GraphQlCallInterceptor implements WebGraphQlInterceptor {
    private final CallResolver callResolver;
    private final AccessLists accessLists;
    private final Ticker ticker;

    public GraphQlCallInterceptor(CallResolver callResolver, AccessLists accessLists, Ticker ticker) {
        this.callResolver = callResolver;
        this.accessLists = accessLists;
        this.ticker = ticker;
    }

    @Override
    public Mono<WebGraphQlResponse> intercept(WebGraphQlRequest request, Chain chain) {
        return Mono.deferContextual(context -> {
            Optional<CallContext> contextCall = context.getOrEmpty(CallContext.class);
            CallContext call = contextCall.orElseGet(callResolver);
            return ReactiveIdentities.resolveIdentity(context, callResolver.getIdentityResolver())
                    .filter(identity -> identity.getName() != null)
                    .doOnNext(identity -> contextCall.ifPresent(presentCall -> presentCall.onAuthenticated(identity)))
                    .then(Mono.defer(() ->
                            accessLists.isDenylisted(call, ticker) ? createDenial(request) : chain.next(request)));
        });
    }

    private Mono<WebGraphQlResponse> createDenial(WebGraphQlRequest request) {
        return GraphQlRejectionResolver.toGraphQlErrors(accessLists.recordDenial(), GraphqlErrorBuilder.newError())
                .map(errors -> new WebGraphQlResponse(new DefaultExecutionGraphQlResponse(
                        request.toExecutionInput(),
                        ExecutionResult.newExecutionResult().errors(errors).build())));
    }
}
