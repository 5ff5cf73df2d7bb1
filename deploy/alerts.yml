groups:
  - name: perch
    rules:
      # This and the next read a timestamp, since increase() misses an event that comes before a new
      # daemon's first scrape. max_over_time carries it across a restart.
      - alert: PerchViolation
        expr: time() - max_over_time(perch_last_violation_timestamp_seconds[1h]) < 3600
        labels: {severity: critical}
        annotations:
          summary: A proxy changed what it must not. `perch ls --state failed` finds the session.

      - alert: PerchSessionsLost
        expr: time() - max_over_time(perch_last_lost_session_timestamp_seconds[1h]) < 3600
        labels: {severity: warning}
        annotations:
          summary: A session was lost, and will not run again. See `perch ls --state lost`.

      - alert: PerchCanaryHalted
        expr: perch_canary_halted_arms{reason!="operator"} > 0
        labels: {severity: warning}
        annotations:
          summary: An arm was halted. `perch canary status` says why, and `perch canary stop` ends this alert.

      # A halted arm has its own alert.
      - alert: PerchFallbackRateHigh
        expr: |
          (sum without (reason) (increase(perch_fallbacks_total{reason!="arm_halted"}[30m])) >= 3)
            / increase(perch_proxy_attempts_total[30m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of a proxy's sessions fall back to Direct. Run `perch doctor`.

      - alert: PerchQueueStalled
        expr: max without (reason) (perch_queue_oldest_age_seconds{reason!="paused"}) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A session has been queued for over half an hour. `perch ls` says what it waits for.

      - alert: PerchStoreNearlyFull
        expr: |
          perch_store_disk_free_bytes / perch_store_disk_size_bytes < 0.1
            or perch_store_quota_used_ratio > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store's disk or a tenant's quota is over 90% full. `perch purge` frees space.

      - alert: PerchStoreUnwritable
        expr: perch_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store refuses new work. `perch status` says why.

      # Without this, a daemon that is gone or stuck would silence the others.
      - alert: PerchNotReporting
        expr: |
          up{job="perch"} == 0
            or time() - min without (group) (perch_gauges_read_timestamp_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon is down, or cannot read its own state. Run `perch status`.
