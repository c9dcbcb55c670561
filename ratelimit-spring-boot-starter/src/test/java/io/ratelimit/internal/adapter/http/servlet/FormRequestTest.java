package io.ratelimit.internal.adapter.http.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.springframework.mock.web.MockHttpServletRequest;

class FormRequestTest {
    @Test
    void repeatedGetReaderContinuesBody() throws IOException {
        MockHttpServletRequest original = new MockHttpServletRequest("POST", "/");
        original.setContent("user=alice".getBytes(UTF_8));
        FormRequest request = new FormRequest(original, 100);
        assertThat(request.peekParameter("user")).isEqualTo("alice");

        assertThat(request.getReader().read()).isEqualTo('u');

        assertThat(request.getReader().readLine()).isEqualTo("ser=alice");
    }
}
