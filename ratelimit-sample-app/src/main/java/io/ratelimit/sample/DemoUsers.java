package io.ratelimit.sample;

import java.util.UUID;
import org.slf4j.LoggerFactory;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.stereotype.Component;

/**
 * A user store for demonstration only. Every user name is valid, and all users share one password that is generated at
 * startup. Only {@code admin} has the role {@code ADMIN}.
 */
@Component
final class DemoUsers implements UserDetailsService {
    final String password = UUID.randomUUID().toString();

    DemoUsers() {
        LoggerFactory.getLogger(DemoUsers.class).info("The login password for this run is {}", password);
    }

    static String getRole(String user) {
        return user.equals("admin") ? "ADMIN" : "USER";
    }

    @Override
    public UserDetails loadUserByUsername(String name) {
        return User.withUsername(name)
                .password("{noop}" + password)
                .roles(getRole(name))
                .build();
    }
}
