# Metrics for Prometheus's postgres exporter: pass this file as --extend.query-path.
# Connect it to the target database as a member of pg_monitor.  If the extension's
# schema is not on that role's search_path, qualify the view's name.
replapply:
  query: SELECT * FROM repl_metrics
  metrics:
    - stream: {usage: LABEL, description: "The stream's name"}
    - follows: {usage: GAUGE, description: "1 if the stream has a source"}
    - running: {usage: GAUGE, description: "1 if its worker is running"}
    - lag_seconds: {usage: GAUGE, description: "How far the stream is behind its source"}
    - lag_bytes: {usage: GAUGE, description: "WAL of the source that is not applied"}
    - seconds_since_applied: {usage: GAUGE, description: "Time since a change was last applied"}
    - failed: {usage: GAUGE, description: "Changes in the failure queue"}
    - handling_collisions: {usage: GAUGE, description: "1 if collision handling is on"}
    - stale_tables: {usage: GAUGE, description: "Tables that may differ from their source"}
    - waiting_schema_changes: {usage: GAUGE, description: "Schema changes that are proposed or blocked"}
    - inserts: {usage: COUNTER, description: "Inserts applied"}
    - updates: {usage: COUNTER, description: "Updates applied"}
    - deletes: {usage: COUNTER, description: "Deletes applied"}
    - truncates: {usage: COUNTER, description: "Truncates applied"}
    - noops: {usage: COUNTER, description: "Updates that changed nothing"}
    - conflicts: {usage: COUNTER, description: "Conflicts settled"}
    - duplicates: {usage: COUNTER, description: "Changes that came again"}
    - filtered: {usage: COUNTER, description: "Changes left out by an option"}
    - unpositioned: {usage: COUNTER, description: "Changes that came with no position"}
    - errors: {usage: COUNTER, description: "Changes queued with an error, and failed tries of a follower"}
    - discarded: {usage: COUNTER, description: "Changes given up"}
    - loaded_rows: {usage: COUNTER, description: "Rows written by loads and refreshes"}
    - stats_since: {usage: GAUGE, description: "When counting began, in seconds since 1970"}
    - check_errors: {usage: GAUGE, description: "Errors that the last repl_check found"}
    - check_warnings: {usage: GAUGE, description: "Warnings that the last repl_check found"}
    - seconds_since_checked: {usage: GAUGE, description: "Time since the last repl_check"}
