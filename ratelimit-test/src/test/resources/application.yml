ratelimit:
  # @AutoConfigureRateLimits overrides these three properties. The tests would fail with any of these values.
  enabled: false
  store: redis
  repository: jdbc
  api:
    enabled: ${shop.api:false}
  limits:
    api:
      paths: [/api/stock]
      key: header('X-Api-Key')
      limit: 1
      window: 1h
    reports:
      tiers:
        small: 1
        large: 1000
    plans:
      limit: 20
      window: 1d
      tier: "#key"
      tiers: {free: 20, enterprise: 1000000}
