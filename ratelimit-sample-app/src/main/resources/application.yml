spring:
  application:
    name: payments
  datasource:
    url: jdbc:h2:file:${sample.data:./data}/policies;DB_CLOSE_ON_EXIT=FALSE;WRITE_DELAY=0
  security:
    oauth2:
      resourceserver:
        jwt:
          authorities-claim-name: roles
          authority-prefix: ROLE_

server:
  address: 127.0.0.1 # Loopback only, because payments and actuator reads require no authentication.
  # A browser sends a cookie to every port of a host, so each instance needs its own cookie name.
  servlet.session.cookie.name: SESSION_${server.port:8080}

ratelimit:
  # The default store would be Redis, because Spring's Redis starter is on the class path. The redis profile selects
  # Redis.
  store: memory
  repository: jdbc
  jdbc:
    initialize-schema: always # By default, the tables are created only in an in-memory database.
  api:
    enabled: true
  login:
    enabled: true
  overload:
    enabled: true
  trusted-proxies: none # Behind a load balancer, list the load balancer's addresses.
  limits:
    # Extends the @RateLimited annotation named "payments". A plan that is not listed under tiers gets the annotation's
    # limit.
    payments:
      show-key: true # The console shows customer names instead of bucket IDs.
      tiers:
        plus: 20
        pro: 100
    # Extends the limit that ratelimit.overload.enabled declares.
    overload:
      show-key: true
    # The three limits on POST /generate. The tokens limit reserves an estimated cost, and settles the actual cost when
    # the stream ends.
    prompts: {key: "#customer", limit: 20, window: 1m}
    generations: {key: "#customer", algorithm: concurrency, limit: 3}
    tokens:
      key: "#customer"
      limit: 1000
      limit-from: "@contracts.tokens(#key)"
      window: month
      anchor: "@contracts.billingDay(#key)"
      cost: "#prompt.length() / 4 + #maxTokens"
    # Limits outbound calls to the exchange rate provider, which allows 10 requests per second. The window has a margin
    # of 100 ms for network jitter.
    rates-provider:
      hosts: [127.0.0.1]
      limit: 10
      window: 1100ms
      algorithm: sliding-window
      max-wait: 3s
    # Limits each caller across all paths except the actuator and the management API. The management API's /global
    # endpoint changes this limit.
    global:
      paths: [/**]
      exclude-paths: [/statements] # Otherwise this quota would stop the demonstration overload after a few seconds.
      key: caller
      limit: 1000
      window: 1h
    # A path limit needs no annotation. This limit allows 1,000 calls per API key, and resets at the start of each hour.
    # Requests without the header are counted by client address. A real service must also reject API keys that it did
    # not issue.
    api-quota:
      paths: [/api/**]
      exclude-paths: [/api/v1/rate-limits/**]
      key: header('X-Api-Key')
      limit: 1000
      window: 1h
      algorithm: fixed-window

management:
  endpoints:
    web:
      exposure:
        include: health, prometheus, ratelimits, ratelimits-console
  endpoint:
    ratelimits:
      access: unrestricted # SecurityConfiguration restricts write operations to admins.
  health:
    redis:
      # Spring Boot's Redis health check reports DOWN when Redis is unavailable. Only the limiter uses Redis here, and
      # the limiter continues to work during an outage.
      enabled: false
