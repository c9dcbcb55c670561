package io.ratelimit.sample;

import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.core.AuthenticationException;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/**
 * Issues a token in exchange for a password. The controller declares no limit, because {@code ratelimit.login.enabled}
 * limits every password check.
 */
@RestController
final class LoginController {
    private final AuthenticationManager authenticationManager;
    private final DemoTokens tokens;

    LoginController(AuthenticationManager authenticationManager, DemoTokens tokens) {
        this.authenticationManager = authenticationManager;
        this.tokens = tokens;
    }

    @PostMapping("/login")
    ResponseEntity<String> authenticateUser(
            @RequestParam(defaultValue = "alice") String user, @RequestParam String password) {
        try {
            authenticationManager.authenticate(UsernamePasswordAuthenticationToken.unauthenticated(user, password));
            return ResponseEntity.ok(tokens.issueToken(user));
        } catch (AuthenticationException e) {
            return ResponseEntity.status(HttpStatus.UNAUTHORIZED).build();
        }
    }
}
