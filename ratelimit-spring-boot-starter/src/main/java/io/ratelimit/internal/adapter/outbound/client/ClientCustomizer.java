package io.ratelimit.internal.adapter.outbound.client;

import io.ratelimit.internal.adapter.outbound.HostLimits;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestTemplate;
import org.springframework.web.reactive.function.client.WebClient;

/** Installs the limits in the HTTP clients that Spring Boot's builders create. */
public record ClientCustomizer(Supplier<HostLimits> limits) implements Consumer<Object> {
    @Override
    @SuppressWarnings("removal") // RestTemplate is deprecated, but must be supported until Spring removes it.
    public void accept(Object client) {
        HostLimits hostLimits = limits.get();
        if (!hostLimits.isEnabled()) {
            return;
        }
        if (client instanceof RestClient.Builder builder) {
            RestClientBuilders.addInterceptor(builder, hostLimits);
        } else if (client instanceof RestTemplate template) {
            RestTemplateInitializer.installLimits(template, hostLimits);
        } else {
            WebClientSupport.addFilter(client, hostLimits);
        }
    }

    private static final class WebClientSupport {
        static void addFilter(Object builder, HostLimits hostLimits) {
            ((WebClient.Builder) builder).filter(new ReactiveInterceptor(hostLimits));
        }
    }
}
