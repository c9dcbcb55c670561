package io.ratelimit.internal.platform.thread;

import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.concurrent.ThreadFactory;

/**
 * Creates the threads of the starter's own Lettuce client. This class is separate from {@link Threads} because Netty is
 * an optional dependency.
 */
public final class NettyThreads {
    private NettyThreads() {}

    public static ThreadFactory createThreadFactory(String poolName) {
        return new DefaultThreadFactory(Threads.NAME_PREFIX + poolName, true);
    }
}
