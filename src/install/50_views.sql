
-- What is recorded.  Anyone may read the views, and sees what they may.

CREATE VIEW replapply.watched_streams AS
SELECT * FROM replapply.streams
WHERE replapply.may_use(owner, grantees) OR pg_has_role('pg_monitor', 'USAGE');

-- A json column can hold what jsonb cannot, and must not break a whole view.
-- What is too large loses its large values.  "(too large)" names them, and
-- keeps the rest of a record from being taken for the whole.
CREATE FUNCTION replapply.as_jsonb(value json) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    BEGIN
        RETURN value::jsonb;
    EXCEPTION WHEN data_exception THEN
        RETURN to_jsonb(value::text);
    END;
-- Too long an array is an internal error, since it is palloc() that notices.
EXCEPTION WHEN program_limit_exceeded OR internal_error THEN
    BEGIN
        RETURN (SELECT jsonb_build_object('(too large)', jsonb_agg(name) FILTER (WHERE large))
                       || coalesce(jsonb_object_agg(name, kept) FILTER (WHERE kept IS NOT NULL), '{}')
                FROM json_each(value) e (name, member),
                     LATERAL (SELECT octet_length(member::text) > 65536) l (large),
                     LATERAL (SELECT CASE WHEN NOT large THEN member::jsonb
                                          WHEN name IN ('old', 'new') AND json_typeof(member) = 'object' THEN
                                              (SELECT jsonb_object_agg(k, v) FROM json_each(member) i (k, v)
                                               WHERE octet_length(v::text) <= 65536) END) k (kept));
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN to_jsonb(left(value::text, 65536) || '...');
    END;
END $$;

-- Rows that have no table, or no longer one, are the stream owner's to read.
CREATE FUNCTION replapply.may_read(relation oid, owner regrole) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(has_table_privilege(relation, 'SELECT')
                AND NOT row_security_active(relation),
                pg_has_role(owner::oid, 'USAGE'));

CREATE VIEW repl_failed WITH (security_barrier) AS
SELECT id, stream, relation, replapply.as_jsonb(key) AS key,
       replapply.as_jsonb(change) AS change,
       sqlstate, message, blocked_by, attempts, failed_at,
       unit, detail, hint, position, sender,
       replapply.as_jsonb(original) AS original
FROM replapply.failed JOIN replapply.streams ON name = stream
WHERE replapply.may_read(relation, owner)
   OR (original IS NULL AND pg_has_role(sender::oid, 'USAGE'))
ORDER BY id;

CREATE VIEW repl_conflicts WITH (security_barrier) AS
SELECT id, logged_at, stream, relation, conflict, resolution,
       replapply.as_jsonb(key) AS key,
       replapply.as_jsonb(local_row) AS local_row,
       replapply.as_jsonb(source_old) AS source_old,
       replapply.as_jsonb(source_new) AS source_new,
       replapply.as_jsonb(result_row) AS result_row,
       position,
       replapply.as_jsonb(change) AS change,
       replapply.as_jsonb(original) AS original,
       committed_at, lost_columns, winner, loser
FROM replapply.conflict JOIN replapply.streams ON name = stream
WHERE replapply.may_read(relation, owner);

CREATE VIEW repl_positions WITH (security_barrier) AS
SELECT stream, nullif(partition, '') AS partition, position
FROM replapply.bookmarks()
WHERE position IS NOT NULL
  AND stream IN (SELECT name FROM replapply.watched_streams);

-- Each table's totals, and under relation 0 those of its stream as a whole.
CREATE VIEW replapply.totals AS
SELECT stream, relation, max(last_applied_at) AS last_applied_at,
       sum(inserts)::bigint AS inserts, sum(updates)::bigint AS updates,
       sum(deletes)::bigint AS deletes, sum(truncates)::bigint AS truncates,
       sum(noops)::bigint AS noops, sum(insert_exists)::bigint AS insert_exists,
       sum(update_differs)::bigint AS update_differs,
       sum(update_missing)::bigint AS update_missing,
       sum(update_exists)::bigint AS update_exists,
       sum(delete_differs)::bigint AS delete_differs,
       sum(delete_missing)::bigint AS delete_missing, sum(duplicates)::bigint AS duplicates,
       sum(filtered)::bigint AS filtered, sum(unpositioned)::bigint AS unpositioned,
       sum(errors)::bigint AS errors, sum(discarded)::bigint AS discarded,
       sum(loaded_rows)::bigint AS loaded_rows,
       CASE WHEN count(since) = count(*) THEN min(since) END AS since
FROM replapply.counters() GROUP BY stream, relation;

-- The same, counted from the last reset.  One of a whole stream leaves a row under 0.
CREATE VIEW replapply.counts AS
SELECT stream, relation, t.last_applied_at,
       t.inserts - coalesce(r.inserts, 0) AS inserts,
       t.updates - coalesce(r.updates, 0) AS updates,
       t.deletes - coalesce(r.deletes, 0) AS deletes,
       t.truncates - coalesce(r.truncates, 0) AS truncates,
       t.noops - coalesce(r.noops, 0) AS noops,
       t.insert_exists - coalesce(r.insert_exists, 0) AS insert_exists,
       t.update_differs - coalesce(r.update_differs, 0) AS update_differs,
       t.update_missing - coalesce(r.update_missing, 0) AS update_missing,
       t.update_exists - coalesce(r.update_exists, 0) AS update_exists,
       t.delete_differs - coalesce(r.delete_differs, 0) AS delete_differs,
       t.delete_missing - coalesce(r.delete_missing, 0) AS delete_missing,
       t.duplicates - coalesce(r.duplicates, 0) AS duplicates,
       t.filtered - coalesce(r.filtered, 0) AS filtered,
       t.unpositioned - coalesce(r.unpositioned, 0) AS unpositioned,
       t.errors - coalesce(r.errors, 0) AS errors,
       t.discarded - coalesce(r.discarded, 0) AS discarded,
       t.loaded_rows - coalesce(r.loaded_rows, 0) AS loaded_rows,
       coalesce(r.since, t.since) AS since
FROM replapply.totals t LEFT JOIN replapply.counter_reset r USING (stream, relation);

CREATE FUNCTION replapply.reset_counters(stream text, relation oid) RETURNS void
LANGUAGE sql AS $$
    SELECT replapply.flush();
    LOCK replapply.counter_reset IN EXCLUSIVE MODE;
    INSERT INTO replapply.counter
    SELECT $1, 0, now(), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 WHERE $2 IS NULL
       AND NOT EXISTS (SELECT FROM replapply.counter c WHERE (c.stream, c.relation::oid) = ($1, 0));
    DELETE FROM replapply.counter_reset r
    WHERE r.stream = $1 AND ($2 IS NULL OR r.relation = $2
                             OR r.relation IN (SELECT relid FROM pg_partition_tree($2)));
    INSERT INTO replapply.counter_reset
    SELECT t.stream, t.relation, last_applied_at,
           inserts, updates, deletes, truncates, noops, insert_exists, update_differs,
           update_missing, update_exists, delete_differs, delete_missing, duplicates, filtered,
           unpositioned, errors, discarded, loaded_rows, clock_timestamp()
    FROM replapply.totals t
    WHERE t.stream = $1 AND ($2 IS NULL OR t.relation = $2
                             OR t.relation IN (SELECT relid FROM pg_partition_tree($2)));
$$;

CREATE VIEW repl_stat_tables WITH (security_barrier) AS
SELECT stream, relation, inserts, updates, deletes, noops, insert_exists, update_differs,
       update_missing, update_exists, delete_differs, delete_missing, truncates,
       since AS stats_since
FROM replapply.counts JOIN pg_class c ON c.oid = relation
WHERE stream IN (SELECT name FROM replapply.watched_streams)
   OR pg_has_role(c.relowner, 'USAGE');

CREATE VIEW repl_stat_streams WITH (security_barrier) AS
SELECT s.name AS stream,
       CASE WHEN NOT s.options ? 'conninfo' THEN 'passive'
            WHEN a.stream IS NULL THEN 'detached'
            WHEN NOT a.started THEN 'stopped'
            WHEN w.pid IS NULL THEN 'down'
            WHEN a.last_error IS NOT NULL THEN 'retrying'
            ELSE 'running' END AS state,
       b.position,
       CASE WHEN NOT s.options ? 'conninfo' THEN b.lag
            WHEN w.lag IS NOT NULL THEN
                greatest(w.lag, (SELECT clock_timestamp() - min(parked_since)
                                 FROM replapply.load_states WHERE stream = s.name))
            END AS lag,
       c.last_applied_at,
       (SELECT count(*) FROM replapply.failed WHERE stream = s.name) AS failed,
       EXISTS (SELECT FROM (SELECT 0::oid UNION ALL
                            SELECT relation FROM replapply.table_options
                            WHERE stream IN (s.name, '')) t (relation)
               WHERE (replapply.options_in_effect(s.name, relation)
                      -> 'handle_collisions')::boolean) AS handling_collisions,
       -- An error may quote rows; others get its SQLSTATE.
       CASE WHEN pg_has_role(s.owner::oid, 'USAGE') THEN a.last_error
            ELSE left(a.last_error, 7) || '<insufficient privilege>'
            END AS last_error,
       a.last_error_at,
       w.lag_bytes,
       w.pid,
       CASE WHEN s.options ? 'conninfo' THEN replapply.stale_table_count(s.name)
            ELSE 0 END AS stale_tables,
       coalesce(c.duplicates, 0) AS duplicates,
       coalesce(c.filtered, 0) AS filtered,
       coalesce(c.unpositioned, 0) AS unpositioned,
       coalesce(c.errors, 0) AS errors,
       coalesce(c.discarded, 0) AS discarded,
       coalesce(c.loaded_rows, 0) AS loaded_rows,
       c.stats_since
FROM replapply.watched_streams s
LEFT JOIN replapply.attached a ON a.stream = s.name
LEFT JOIN replapply.worker_status(s.name) w ON a.started
LEFT JOIN (SELECT stream,
                  CASE count(*) WHEN 1 THEN min(position) END AS position,
                  max(applied_at - committed_at) AS lag
           FROM replapply.bookmarks() WHERE position IS NOT NULL
           GROUP BY stream) b ON b.stream = s.name
LEFT JOIN (SELECT stream, max(last_applied_at) FILTER (WHERE relation::oid <> 0) AS last_applied_at,
                  sum(duplicates)::bigint AS duplicates, sum(filtered)::bigint AS filtered,
                  sum(unpositioned)::bigint AS unpositioned, sum(errors)::bigint AS errors,
                  sum(discarded)::bigint AS discarded, sum(loaded_rows)::bigint AS loaded_rows,
                  CASE WHEN count(since) = count(*) THEN min(since) END AS stats_since
           FROM replapply.counts GROUP BY stream) c ON c.stream = s.name;

GRANT SELECT ON repl_conflicts, repl_failed, repl_positions, repl_stat_tables,
    repl_stat_streams TO PUBLIC;

-- A load's error may quote rows, so only the stream's owner sees it.
CREATE VIEW repl_stream_tables WITH (security_barrier) AS
SELECT stream, source, relation, state,
       CASE WHEN has_load_error AND NOT pg_has_role(owner::oid, 'USAGE')
            THEN '<insufficient privilege>' ELSE reason END AS reason,
       rows_done, rows_total, loaded_at, verified_at
FROM replapply.table_states JOIN replapply.watched_streams ON name = stream
WHERE options ? 'conninfo';

-- A reason may quote rows too.
CREATE VIEW repl_schema_changes WITH (security_barrier) AS
SELECT id, stream, (SELECT oid::regclass FROM pg_class WHERE oid = relation) AS relation,
       seen_at, change, statements, outcome,
       CASE WHEN reason IS NOT NULL AND NOT pg_has_role(owner::oid, 'USAGE')
            THEN '<insufficient privilege>' ELSE reason END AS reason,
       source
FROM replapply.schema_change_states JOIN replapply.watched_streams ON name = stream
ORDER BY id;

GRANT SELECT ON repl_stream_tables, repl_schema_changes TO PUBLIC;

-- For a monitoring system: only numbers, with 1 and 0 for true and false.
CREATE VIEW repl_metrics WITH (security_barrier) AS
SELECT s.stream,
       (state <> 'passive')::int AS follows,
       (state = 'running')::int AS running,
       extract(epoch FROM lag)::float8 AS lag_seconds,
       lag_bytes,
       extract(epoch FROM clock_timestamp() - last_applied_at)::float8 AS seconds_since_applied,
       failed,
       handling_collisions::int,
       stale_tables,
       coalesce(d.waiting, 0) AS waiting_schema_changes,
       coalesce(t.inserts, 0) AS inserts,
       coalesce(t.updates, 0) AS updates,
       coalesce(t.deletes, 0) AS deletes,
       coalesce(t.truncates, 0) AS truncates,
       coalesce(t.noops, 0) AS noops,
       coalesce(t.conflicts, 0) AS conflicts,
       duplicates, filtered, unpositioned, s.errors, discarded, loaded_rows,
       extract(epoch FROM stats_since)::float8 AS stats_since,
       c.errors AS check_errors,
       c.warnings AS check_warnings,
       extract(epoch FROM clock_timestamp() - checked_at)::float8 AS seconds_since_checked
FROM repl_stat_streams s
LEFT JOIN (SELECT stream, sum(inserts)::bigint AS inserts, sum(updates)::bigint AS updates,
                  sum(deletes)::bigint AS deletes, sum(truncates)::bigint AS truncates,
                  sum(noops)::bigint AS noops,
                  sum(insert_exists + update_differs + update_missing + update_exists
                      + delete_differs + delete_missing)::bigint AS conflicts
           FROM replapply.counts GROUP BY stream) t USING (stream)
LEFT JOIN (SELECT stream, count(*) AS waiting FROM replapply.schema_change
           WHERE outcome IN ('proposed', 'blocked') GROUP BY stream) d USING (stream)
LEFT JOIN replapply.last_check c USING (stream);

GRANT SELECT ON repl_metrics TO PUBLIC;

CREATE FUNCTION repl_purge(
    older_than interval = NULL, log_older_than interval = NULL,
    tombstones_older_than interval = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_reset_stats(stream text = NULL, target regclass = NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
