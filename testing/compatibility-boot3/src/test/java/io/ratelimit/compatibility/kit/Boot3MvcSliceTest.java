package io.ratelimit.compatibility.kit;

import static org.springframework.test.web.servlet.request.MockMvcRequestBuilders.get;

import org.junit.jupiter.api.Tag;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.autoconfigure.web.servlet.WebMvcTest;
import org.springframework.test.web.servlet.MockMvc;

@Tag("mvc")
@WebMvcTest
class Boot3MvcSliceTest extends TesterSuite {
    @Autowired
    private MockMvc mvc;

    @Override
    int getStatus(String path) throws Exception {
        return mvc.perform(get(path)).andReturn().getResponse().getStatus();
    }
}
