# All instances with this profile share their buckets and policies in Redis. The spring.data.redis.* properties set the
# Redis address, which is localhost:6379 by default.
ratelimit:
  store: redis
  repository: redis

spring:
  autoconfigure:
    # The data source is disabled, because only one process at a time can open the H2 file.
    exclude: org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration
