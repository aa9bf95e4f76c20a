# Prometheus alert rules for Suanpan's /metrics port. They take the scrape job to be named suanpan.
groups:
  - name: suanpan
    rules:
      - alert: SuanpanDown
        expr: up{job="suanpan"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: SuanpanLogFailing
        expr: suanpan_aof_last_write_status == 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} refuses writes, since its log fails; see log_last_error in INFO"}

      - alert: SuanpanSnapshotFailing
        expr: suanpan_rdb_last_bgsave_status == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The snapshots of {{ $labels.instance }} fail; see snapshot_last_error in INFO"}

      - alert: SuanpanColdTierFailing
        expr: suanpan_cold_last_write_status == 0 or increase(suanpan_cold_read_errors[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write or read its cold files"}

      - alert: SuanpanSlowRestart
        expr: suanpan_recovery_estimate_seconds > 600
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A restart of {{ $labels.instance }} would take over ten minutes"}

      - alert: SuanpanReplicaCutOff
        expr: suanpan_master_link_status == 0 and suanpan_master_sync_in_progress == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has lost its primary; see master_link_down_reason in INFO"}

      - alert: SuanpanReplicaLagging
        expr: suanpan_slave_lag_bytes > 100e6
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is over 100 MB behind its primary"}

      - alert: SuanpanOutOfMemory
        expr: increase(suanpan_error_count{code="OOM"}[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} refuses writes at maxmemory"}

      - alert: SuanpanMemoryFillingUp
        expr: suanpan_capacity_seconds_left >= 0 < 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "At its present growth, {{ $labels.instance }} fills its memory within a day"}

      - alert: SuanpanNearMaxclients
        expr: suanpan_connected_clients > 0.9 * suanpan_maxclients
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has over 90% of maxclients"}

      - alert: SuanpanShedding
        expr: rate(suanpan_total_shed_requests[5m]) > 0.01 * rate(suanpan_total_commands_processed[5m])
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is overloaded, and refuses over 1% of requests"}

      - alert: SuanpanCronJobFailing
        expr: suanpan_cron_failing_jobs > 0
        labels: {severity: warning}
        annotations: {summary: "A job on {{ $labels.instance }} failed at its last run; see CRON LIST"}

      - alert: SuanpanSettingsNotSaved
        expr: suanpan_config_last_save_status == 0
        labels: {severity: warning}
        annotations: {summary: "A restart of {{ $labels.instance }} would lose settings; see config_last_save_error in INFO"}
