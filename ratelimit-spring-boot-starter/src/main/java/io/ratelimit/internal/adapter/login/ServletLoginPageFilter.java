package io.ratelimit.internal.adapter.login;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpSession;
import java.io.IOException;
import org.springframework.security.web.DefaultSecurityFilterChain;
import org.springframework.security.web.authentication.ui.DefaultLoginPageGeneratingFilter;
import org.springframework.web.util.ContentCachingResponseWrapper;

/** Displays the lockout message and retry delay on Spring Security's generated login page on a servlet container. */
record ServletLoginPageFilter(Filter pageGeneratingFilter) implements Filter {
    /** Wraps the login page filter of {@code chain} in place. {@code getFilters()} returns the chain's mutable list. */
    static void installFilter(Object chain) {
        if (chain instanceof DefaultSecurityFilterChain securityChain) {
            securityChain
                    .getFilters()
                    .replaceAll(filter -> filter instanceof DefaultLoginPageGeneratingFilter
                            ? new ServletLoginPageFilter(filter)
                            : filter);
        }
    }

    @Override
    public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        HttpSession session = ((HttpServletRequest) request).getQueryString() == null
                ? null
                : ((HttpServletRequest) request).getSession(false);
        String message = session == null
                ? null
                : LoginRejections.findLockoutMessage(session.getAttribute(LoginRejections.SESSION_ATTRIBUTE));
        if (message == null) {
            pageGeneratingFilter.doFilter(request, response, chain);
            return;
        }
        ContentCachingResponseWrapper cachingResponse =
                new ContentCachingResponseWrapper((HttpServletResponse) response);
        pageGeneratingFilter.doFilter(
                request, cachingResponse, (chainRequest, _) -> chain.doFilter(chainRequest, response));
        if (cachingResponse.getContentSize() > 0) {
            response.getOutputStream()
                    .write(LoginRejections.replaceErrorMessage(cachingResponse.getContentAsByteArray(), message));
        }
    }
}
