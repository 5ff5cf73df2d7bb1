# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a violation before the first scrape fires for an hour, through a restart
    interval: 1m
    input_series:
      - series: perch_last_violation_timestamp_seconds
        values: _x70 4170x4 stale 0x70
    alert_rule_test:
      - eval_time: 70m
        alertname: PerchViolation
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &Violation
              summary: A proxy changed what it must not. `perch ls --state failed` finds the session.
      - eval_time: 120m
        alertname: PerchViolation
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *Violation
      - {eval_time: 131m, alertname: PerchViolation, exp_alerts: []}

  - name: no violation, no alert
    interval: 1m
    input_series:
      - series: perch_last_violation_timestamp_seconds
        values: 0x70
    alert_rule_test:
      - {eval_time: 65m, alertname: PerchViolation, exp_alerts: []}

  - name: a loss at recovery fires, though its counter is 1 before and after
    interval: 1m
    input_series:
      - series: perch_last_lost_session_timestamp_seconds
        values: 60x70 stale 4290x70
    alert_rule_test:
      - {eval_time: 65m, alertname: PerchSessionsLost, exp_alerts: []}
      - eval_time: 72m
        alertname: PerchSessionsLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: &SessionsLost
              summary: A session was lost, and will not run again. See `perch ls --state lost`.
      - {eval_time: 135m, alertname: PerchSessionsLost, exp_alerts: []}

  - name: a halt fires until its canary is stopped, and the operator's own does not
    interval: 1m
    input_series:
      - series: perch_canary_halted_arms{design="live",reason="violation"}
        values: 1x5 0x5
      - series: perch_canary_halted_arms{design="live",reason="operator"}
        values: 1x11
    alert_rule_test:
      - eval_time: 0m
        alertname: PerchCanaryHalted
        exp_alerts:
          - exp_labels: {severity: warning, design: live, reason: violation}
            exp_annotations: &CanaryHalted
              summary: An arm was halted. `perch canary status` says why, and `perch canary stop` ends this alert.
      - {eval_time: 8m, alertname: PerchCanaryHalted, exp_alerts: []}

  - name: a fifth of sessions falling back fires, and a twentieth does not
    interval: 1m
    input_series:
      - series: perch_fallbacks_total{path="caveman",reason="digest_mismatch"}
        values: 0+1x40
      - series: perch_fallbacks_total{path="caveman",reason="proxy_start_failed"}
        values: 0+1x40
      - series: perch_proxy_attempts_total{path="caveman"}
        values: 0+10x40
      - series: perch_fallbacks_total{path="headroom",reason="digest_mismatch"}
        values: 0+1x40
      - series: perch_fallbacks_total{path="headroom",reason="arm_halted"}
        values: 0+5x40
      - series: perch_proxy_attempts_total{path="headroom"}
        values: 0+20x40
    alert_rule_test:
      - eval_time: 30m
        alertname: PerchFallbackRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, path: caveman}
            exp_annotations: &FallbackRateHigh
              summary: Over a tenth of a proxy's sessions fall back to Direct. Run `perch doctor`.

  - name: a single fallback is no rate
    interval: 1m
    input_series:
      - series: perch_fallbacks_total{path="caveman",reason="digest_mismatch"}
        values: 0x10 1x30
      - series: perch_proxy_attempts_total{path="caveman"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 30m, alertname: PerchFallbackRateHigh, exp_alerts: []}

  - name: an old session fires, unless it waits for a pause
    interval: 1m
    input_series:
      - series: perch_queue_oldest_age_seconds{reason="paused"}
        values: 9000+60x45
      - series: perch_queue_oldest_age_seconds{reason="capacity"}
        values: 0+60x45
    alert_rule_test:
      - {eval_time: 25m, alertname: PerchQueueStalled, exp_alerts: []}
      - eval_time: 40m
        alertname: PerchQueueStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: &QueueStalled
              summary: A session has been queued for over half an hour. `perch ls` says what it waits for.

  - name: a disk that is nearly full fires
    interval: 1m
    input_series:
      - series: perch_store_disk_free_bytes
        values: 50x10 9x10
      - series: perch_store_disk_size_bytes
        values: 100x21
      - series: perch_store_quota_used_ratio
        values: 0x21
    alert_rule_test:
      - {eval_time: 10m, alertname: PerchStoreNearlyFull, exp_alerts: []}
      - eval_time: 20m
        alertname: PerchStoreNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: &StoreNearlyFull
              summary: The store's disk or a tenant's quota is over 90% full. `perch purge` frees space.

  - name: a quota that is nearly used fires
    interval: 1m
    input_series:
      - series: perch_store_disk_free_bytes
        values: 50x10
      - series: perch_store_disk_size_bytes
        values: 100x10
      - series: perch_store_quota_used_ratio
        values: 0.95x10
    alert_rule_test:
      - eval_time: 6m
        alertname: PerchStoreNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: *StoreNearlyFull

  - name: a store that refuses work fires
    interval: 1m
    input_series:
      - series: perch_store_writable
        values: 1x5 0x5
    alert_rule_test:
      - {eval_time: 5m, alertname: PerchStoreUnwritable, exp_alerts: []}
      - eval_time: 8m
        alertname: PerchStoreUnwritable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &StoreUnwritable
              summary: The store refuses new work. `perch status` says why.

  - name: a stuck daemon fires, and so does one that is gone
    interval: 1m
    input_series:
      - series: perch_gauges_read_timestamp_seconds{job="perch",group="queue"}
        values: 0+60x10 600x14 stale
      - series: perch_gauges_read_timestamp_seconds{job="perch",group="store"}
        values: 0+60x25 stale
      - series: up{job="perch"}
        values: 1x25 0x10
    alert_rule_test:
      - {eval_time: 12m, alertname: PerchNotReporting, exp_alerts: []}
      - eval_time: 23m
        alertname: PerchNotReporting
        exp_alerts:
          - exp_labels: {severity: critical, job: perch}
            exp_annotations: &NotReporting
              summary: The daemon is down, or cannot read its own state. Run `perch status`.
      - eval_time: 34m
        alertname: PerchNotReporting
        exp_alerts:
          - exp_labels: {severity: critical, job: perch}
            exp_annotations: *NotReporting
