\echo Use "ALTER EXTENSION replapply UPDATE" to load this file. \quit

-- A process keeps the library that it has loaded, even if the file is replaced.
DO $$
BEGIN
    CREATE FUNCTION replapply.library_version() RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_library_version';
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this session still runs the library of replapply 0.1',
        HINT = 'Reconnect, or restart the server if it preloads the library.';
END $$;

-- The postmaster starts the workers again, with the new library.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE backend_type = 'replapply worker' AND datname = current_database();

-- Other sessions may still run 0.1's library, which would misread the longer
-- rows.  It looks for its indexes by these names, and now fails instead.
ALTER TABLE replapply.stream RENAME CONSTRAINT stream_key TO stream_pkey;
ALTER TABLE replapply.bookmark RENAME CONSTRAINT bookmark_key TO bookmark_pkey;
CREATE TYPE replapply.stream_key AS ();
CREATE TYPE replapply.bookmark_key AS ();

ALTER TABLE replapply.bookmark
    ADD newest_commit_at timestamptz DEFAULT 'infinity',
    ADD commit_lsn pg_lsn,
    ADD partial_digest integer NOT NULL DEFAULT 0,
    ADD current_digest integer NOT NULL DEFAULT 0;

ALTER TABLE replapply.source
    ADD timeline text,
    ADD was_standby boolean NOT NULL DEFAULT false,
    ADD divergence text[];

ALTER TABLE replapply.failed ADD source_names json;

ALTER TABLE replapply.stream ADD has_queued boolean NOT NULL DEFAULT false;
ALTER TABLE replapply.table_options ADD loaded_until pg_lsn, ADD ignored_here text[];

-- 0.1 kept state among the options, and so do its dumps.  Move it to the columns
-- of the same names.
CREATE FUNCTION replapply.move_state() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW := jsonb_populate_record(NEW, NEW.options);
    NEW.options := NEW.options - '{has_queued,loaded_until,ignored_here}'::text[];
    RETURN NEW;
END $$;

CREATE TRIGGER move_state BEFORE INSERT OR UPDATE ON replapply.stream
FOR EACH ROW WHEN (NEW.options ? 'has_queued')
EXECUTE FUNCTION replapply.move_state();
ALTER TABLE replapply.stream ENABLE ALWAYS TRIGGER move_state;

CREATE TRIGGER move_state BEFORE INSERT OR UPDATE ON replapply.table_options
FOR EACH ROW WHEN (NEW.options ?| '{loaded_until,ignored_here}')
EXECUTE FUNCTION replapply.move_state();
ALTER TABLE replapply.table_options ENABLE ALWAYS TRIGGER move_state;

UPDATE replapply.stream SET options = options;
UPDATE replapply.table_options SET options = options;
ALTER TABLE replapply.stream ADD CHECK (NOT options ? 'has_queued');
ALTER TABLE replapply.table_options ADD CHECK (NOT options ?| '{loaded_until,ignored_here}');

SELECT pg_extension_config_dump('replapply.stream', $where$WHERE false
        UNION ALL SELECT name, replapply.existing(owner),
            array(SELECT role FROM pg_catalog.unnest(grantees) role
                  WHERE replapply.existing(role) = role), options, has_queued
        FROM replapply.stream$where$);

CREATE FUNCTION replapply.follow_rename(pg_ddl_command) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_follow_rename';

-- Queued values follow a renamed column.  Other commands don't need the library.
CREATE FUNCTION replapply.follow_renames() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0) THEN
        PERFORM replapply.follow_rename(command)
        FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0;
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_follow_renames ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER FOREIGN TABLE', 'ALTER TYPE')
EXECUTE FUNCTION replapply.follow_renames();
ALTER EVENT TRIGGER replapply_follow_renames ENABLE ALWAYS;

CREATE OR REPLACE FUNCTION replapply.as_jsonb(value json) RETURNS jsonb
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

-- These read the longer rows.  Replacing a view keeps its grants and dependants.
CREATE OR REPLACE VIEW repl_positions WITH (security_barrier) AS
SELECT stream, nullif(partition, '') AS partition, position
FROM replapply.bookmarks()
WHERE position IS NOT NULL
  AND stream IN (SELECT name FROM replapply.watched_streams);

CREATE OR REPLACE VIEW repl_stat_streams WITH (security_barrier) AS
SELECT s.name AS stream,
       CASE WHEN NOT s.options ? 'conninfo' THEN 'passive'
            WHEN a.stream IS NULL THEN 'detached'
            WHEN NOT a.started THEN 'stopped'
            WHEN w.pid IS NULL THEN 'down'
            WHEN a.last_error IS NOT NULL THEN 'retrying'
            ELSE 'running' END AS state,
       b.position,
       CASE WHEN s.options ? 'conninfo' THEN w.lag ELSE b.lag END AS lag,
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
       w.pid
FROM replapply.watched_streams s
LEFT JOIN replapply.attached a ON a.stream = s.name
LEFT JOIN replapply.worker_status(s.name) w ON a.started
LEFT JOIN (SELECT stream,
                  CASE count(*) WHEN 1 THEN min(position) END AS position,
                  max(applied_at - committed_at) AS lag
           FROM replapply.bookmarks() WHERE position IS NOT NULL
           GROUP BY stream) b ON b.stream = s.name
LEFT JOIN (SELECT stream, max(last_applied_at) AS last_applied_at
           FROM replapply.counters() GROUP BY stream) c ON c.stream = s.name;

DROP FUNCTION replapply.is_shared(oid, text);

-- The table's trigger makes every session read the extension's version again.
DELETE FROM replapply.stream WHERE false;
