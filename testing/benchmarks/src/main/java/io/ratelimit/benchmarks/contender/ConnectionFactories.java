package io.ratelimit.benchmarks.contender;

import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.util.List;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Creates connection factories for the peers that use Spring Data Redis. */
final class ConnectionFactories {
    private ConnectionFactories() {}

    /** Creates and starts a connection factory. For a cluster, {@code redisPort} is the port of any one node. */
    static LettuceConnectionFactory createConnectionFactory(Workload workload, int redisPort) {
        LettuceConnectionFactory connectionFactory = workload.hasOption(WorkloadOption.CLUSTER)
                ? new LettuceConnectionFactory(new RedisClusterConfiguration(List.of("127.0.0.1:" + redisPort)))
                : new LettuceConnectionFactory("127.0.0.1", redisPort);
        connectionFactory.start();
        return connectionFactory;
    }
}
