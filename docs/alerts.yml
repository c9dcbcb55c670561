# Prometheus alert rules for the rate limiter. Check changes with: promtool check rules docs/alerts.yml
groups:
  - name: rate-limiter
    rules:
      - alert: RateLimitRefusalsHigh
        expr: |
          sum by (job, limit) (rate(rate_limiter_requests_rejected_total[5m]))
            / sum by (job, limit) (rate(rate_limiter_requests_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Limit {{ $labels.limit }} is rejecting {{ $value | humanizePercentage }} of its calls"
          description: "/actuator/ratelimits/{{ $labels.limit }} lists the buckets with the most rejections."

      - alert: RateLimiterErrors
        expr: |
          sum by (job, limit, cause) (rate(rate_limiter_errors_total[5m])) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Checks of limit {{ $labels.limit }} are failing with {{ $labels.cause }} errors"

      - alert: RateLimiterChecksSlow
        expr: |
          sum by (job, instance) (rate(rate_limiter_check_duration_seconds_sum[5m]))
            / sum by (job, instance) (rate(rate_limiter_check_duration_seconds_count[5m])) > 0.01
          or histogram_quantile(0.99,
            sum by (job, instance, le) (rate(rate_limiter_update_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "On {{ $labels.instance }}, the mean check duration is over 10 ms, or the p99 store round trip is over 50 ms"

      - alert: RateLimitQuotaLow
        expr: min by (job, limit) (rate_limiter_quota_remaining_ratio) < 0.1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "For 15 minutes, at least one bucket of limit {{ $labels.limit }} has had less than 10% of its quota remaining"

      - alert: RateLimiterStoreDegraded
        expr: rate_limiter_store_degraded == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared store, so each limit's failure policy applies"

      - alert: RateLimiterStoreEvicting
        expr: rate_limiter_store_evicting == 1
        labels:
          severity: warning
        annotations:
          summary: "Redis is evicting keys, so callers' usage may be reset"

      - alert: RateLimiterRepositoryDegraded
        expr: rate_limiter_repository_degraded == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot read the policy repository, so the last known policies remain effective"
