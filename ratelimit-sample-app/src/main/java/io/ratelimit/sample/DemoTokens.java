package io.ratelimit.sample;

import com.nimbusds.jose.jwk.source.ImmutableSecret;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import javax.crypto.KeyGenerator;
import javax.crypto.SecretKey;
import org.springframework.security.oauth2.jose.jws.MacAlgorithm;
import org.springframework.security.oauth2.jwt.JwsHeader;
import org.springframework.security.oauth2.jwt.JwtClaimsSet;
import org.springframework.security.oauth2.jwt.JwtDecoder;
import org.springframework.security.oauth2.jwt.JwtEncoderParameters;
import org.springframework.security.oauth2.jwt.NimbusJwtDecoder;
import org.springframework.security.oauth2.jwt.NimbusJwtEncoder;
import org.springframework.stereotype.Component;

/**
 * A stub for an identity provider, for demonstration only. The signing key is generated at startup, so a token is valid
 * only in the process that issued it. A real service sets {@code spring.security.oauth2.resourceserver.jwt.issuer-uri}
 * instead.
 */
@Component
final class DemoTokens {

    private final SecretKey signingKey;

    DemoTokens() throws NoSuchAlgorithmException {
        signingKey = KeyGenerator.getInstance("HmacSHA256").generateKey();
    }

    /** Returns a JWT for {@code user} that expires after one hour. */
    String issueToken(String user) {
        JwtClaimsSet claims = JwtClaimsSet.builder()
                .subject(user)
                .claim("roles", List.of(DemoUsers.getRole(user)))
                .expiresAt(Instant.now().plus(Duration.ofHours(1)))
                .build();
        return new NimbusJwtEncoder(new ImmutableSecret<>(signingKey))
                .encode(JwtEncoderParameters.from(
                        JwsHeader.with(MacAlgorithm.HS256).build(), claims))
                .getTokenValue();
    }

    JwtDecoder createDecoder() {
        return NimbusJwtDecoder.withSecretKey(signingKey).build();
    }
}
