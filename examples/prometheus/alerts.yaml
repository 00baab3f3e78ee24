# Alerts on the metrics of queries.yaml: name this file in Prometheus's rule_files.
# Choose thresholds to suit your traffic.
groups:
  - name: replapply
    rules:
      - alert: ReplapplyNotRunning
        expr: replapply_follows == 1 and replapply_running == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} is not running: see last_error in repl_stat_streams"
      - alert: ReplapplyBehind
        expr: replapply_lag_seconds > 60 or replapply_lag_bytes > 1e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} is behind its source"
      - alert: ReplapplyConsumerQuiet
        expr: replapply_seconds_since_applied > 900 and replapply_follows == 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has applied nothing for 15 minutes"
      - alert: ReplapplyChangesQueued
        expr: replapply_failed > 0
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} has queued changes: see repl_failed"
      - alert: ReplapplyTablesStale
        expr: replapply_stale_tables > 0
        labels: {severity: critical}
        annotations:
          summary: "A table of stream {{ $labels.stream }} may differ from its source: see repl_stream_tables"
      - alert: ReplapplySchemaChangeWaits
        expr: replapply_waiting_schema_changes > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A schema change of stream {{ $labels.stream }} waits: see repl_schema_changes"
      - alert: ReplapplyConflicts
        expr: increase(replapply_conflicts[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has settled conflicts: see repl_conflicts"
      - alert: ReplapplyChangesDiscarded
        expr: increase(replapply_discarded[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has given up changes: see repl_conflicts"
      - alert: ReplapplyHandlingCollisions
        expr: replapply_handling_collisions == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} is handling collisions"
      - alert: ReplapplyCheckFails
        expr: replapply_check_errors > 0
        labels: {severity: warning}
        annotations:
          summary: "repl_check found errors in stream {{ $labels.stream }}"
      - alert: ReplapplyNoMetrics
        expr: absent(replapply_follows)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The exporter gives no metrics of replapply"
