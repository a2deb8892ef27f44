# Example rules for Prometheus. The thresholds are starting points.
groups:
  - name: fastiov
    rules:
      - alert: FastIOVCheckFails
        expr: fastiov_check_ok == 0
        for: 5m
        annotations:
          summary: "The check {{ $labels.check }} fails: run `fastiovctl check`."
      - alert: FastIOVPoolIsNearlyEmpty
        expr: sum without (state) (fastiov_vfs{state=~"free|warm"}) / sum without (state) (fastiov_vfs) < 0.05
        for: 15m
        annotations:
          summary: "Under 5% of the VFs of the pool {{ $labels.pool }} are free."
      - alert: FastIOVStartsAreSlow
        expr: histogram_quantile(0.99, rate(fastiov_start_stage_seconds_bucket{stage="sandbox"}[10m])) > 2.5
        for: 15m
        annotations:
          summary: "One sandbox in a hundred takes over 2.5 s."
      - alert: FastIOVHasFewCleanPages
        expr: fastiov_guest_memory_clean_bytes / (fastiov_guest_memory_free_bytes > 0) < 0.1
        for: 30m
        annotations:
          summary: "fastiovd finds no idle time, so guests zero their own pages."
      - alert: FastIOVGaveAVersionUp
        expr: fastiov_update_given_up
        annotations:
          summary: "The node gave {{ $labels.version }} up: run `fastiovctl update status`."
      - alert: FastIOVTrialIsStuck
        expr: fastiov_update_phase{phase="trial"} == 1
        for: 15m
        annotations:
          summary: "A new version is not blessed: see `journalctl -u fastiov-trial`."
      - alert: FastIOVGetsNoUpdates
        expr: time() - fastiov_update_checked_timestamp_seconds > 2 * 86400
        annotations:
          summary: "No signed release has been seen for two days: see `journalctl -u fastiov-update`."
