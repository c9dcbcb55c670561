package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.internal.platform.boot.BootJetty;
import io.ratelimit.internal.platform.boot.SpringInternals;
import jakarta.servlet.http.HttpServletRequest;
import org.apache.catalina.connector.Request;
import org.apache.catalina.connector.RequestFacade;
import org.apache.tomcat.util.threads.ThreadPoolExecutor;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.springframework.util.ClassUtils;

/** Counts the requests that hold or await a thread of Tomcat or Jetty, including those that no filter has seen yet. */
final class ServerThreadPool {
    private static final boolean TOMCAT_PRESENT = isClassPresent("org.apache.catalina.connector.RequestFacade");
    private static final boolean JETTY_PRESENT = isClassPresent("org.eclipse.jetty.server.Request");

    private ServerThreadPool() {}

    private static boolean isClassPresent(String className) {
        return ClassUtils.isPresent(className, ServerThreadPool.class.getClassLoader());
    }

    /** Returns 0 if the server of {@code nativeRequest} does not use its default type of thread pool. */
    static int countRequests(HttpServletRequest nativeRequest) {
        return (TOMCAT_PRESENT ? TomcatPool.countRequests(nativeRequest) : 0)
                + (JETTY_PRESENT ? JettyPool.countRequests(nativeRequest) : 0);
    }

    private static final class TomcatPool {
        static int countRequests(HttpServletRequest nativeRequest) {
            return nativeRequest instanceof RequestFacade
                            && SpringInternals.getTomcatRequest(nativeRequest) instanceof Request request
                            && request.getConnector().getProtocolHandler().getExecutor()
                                    instanceof ThreadPoolExecutor executor
                    ? executor.getSubmittedCount()
                    : 0;
        }
    }

    private static final class JettyPool {
        static int countRequests(HttpServletRequest nativeRequest) {
            return BootJetty.unwrapJettyRequest(nativeRequest) instanceof org.eclipse.jetty.server.Request request
                            && request.getConnectionMetaData()
                                            .getConnector()
                                            .getServer()
                                            .getThreadPool()
                                    instanceof QueuedThreadPool threadPool
                    ? threadPool.getBusyThreads() + threadPool.getQueueSize()
                    : 0;
        }
    }
}
