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
    ADD current_digest integer NOT NULL DEFAULT 0,
    ADD deleted_values text;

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

DROP FUNCTION replapply.is_shared(oid, text);

-- Two functions gain arguments.  A new function would lack users' grants and
-- dependants, and calls would be ambiguous beside the old one.  So the old ones
-- take on the new signature; a stored call gets the defaults for what it lacks.
CREATE FUNCTION replapply.new_signature(
    stream text,
    insert_exists text = NULL, update_differs text = NULL,
    update_missing text = NULL, update_exists text = NULL,
    delete_differs text = NULL, delete_missing text = NULL,
    handle_collisions boolean = NULL, collisions_until text = NULL,
    collisions_for interval = NULL, noop_update text = NULL,
    unknown_columns text = NULL, on_truncate text = NULL,
    log_conflicts text = NULL, format text = NULL, schema_map jsonb = NULL,
    unknown_tables text = NULL, fire_triggers text = NULL, conninfo text = NULL,
    publication text = NULL, slot text = NULL, two_way boolean = NULL,
    filtered_at_source boolean = NULL, on_error text = NULL,
    queue_unit text = NULL, max_failed bigint = NULL,
    full_images boolean = NULL, decimal_mode text = NULL, time_unit text = NULL,
    accept_redelivery boolean = NULL,
    owner regrole = NULL,
    inspect_interval interval = NULL, exclude_tables text[] = NULL,
    load_tables text = NULL, load_jobs bigint = NULL,
    defer_indexes boolean = NULL, schema_changes text = NULL,
    on_drop text = NULL, table_owner regrole = NULL,
    require_positions boolean = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'repl_create_stream';

UPDATE pg_proc old
SET (pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults) =
    (SELECT pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults
     FROM pg_proc WHERE oid = 'replapply.new_signature'::regproc)
WHERE proname IN ('repl_create_stream', 'repl_alter_stream')
  AND oid IN (SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
              WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
                AND extname = 'replapply');

DROP FUNCTION replapply.new_signature;

-- So do repl_apply() and repl_explain(), whose first argument has six types.
CREATE FUNCTION replapply.new_signature(
    changes text, stream text = 'default', format text = NULL,
    handle_collisions boolean = NULL, partition text = NULL,
    offsets bigint[] = NULL, lsns pg_lsn[] = NULL, after text = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'repl_apply';

UPDATE pg_proc old
SET pronargs = new.pronargs, pronargdefaults = new.pronargdefaults,
    proargdefaults = new.proargdefaults,
    proargtypes = format('%s %s', old.proargtypes, 'text'::regtype::oid)::oidvector,
    proargnames = new.proargnames || old.proargnames[8:],
    proallargtypes = CASE WHEN old.proretset THEN
        old.proallargtypes[:7] || 'text'::regtype::oid || old.proallargtypes[8:] END,
    proargmodes = CASE WHEN old.proretset THEN 'i'::"char" || old.proargmodes END
FROM pg_proc new
WHERE new.oid = 'replapply.new_signature'::regproc
  AND old.proname IN ('repl_apply', 'repl_explain')
  AND old.oid IN (SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
                  WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
                    AND extname = 'replapply');

DROP FUNCTION replapply.new_signature;

CREATE OR REPLACE VIEW repl_streams WITH (security_barrier) AS
SELECT s.name AS stream, s.owner, s.grantees, o.*
FROM replapply.streams s,
     jsonb_to_record(replapply.options_in_effect(s.name, 0)) o (
         insert_exists text, update_differs text, update_missing text,
         update_exists text, delete_differs text, delete_missing text,
         handle_collisions boolean, collisions_until text,
         collisions_for timestamptz, noop_update text, unknown_columns text,
         on_truncate text, log_conflicts text, format text, schema_map jsonb,
         unknown_tables text, fire_triggers text, conninfo text,
         publication text, slot text, two_way boolean,
         filtered_at_source boolean, on_error text, queue_unit text,
         max_failed bigint, full_images boolean, decimal_mode text,
         time_unit text, accept_redelivery boolean, inspect_interval interval,
         exclude_tables text[], load_tables text, load_jobs bigint,
         defer_indexes boolean, schema_changes text, on_drop text,
         table_owner text, require_positions boolean)
WHERE replapply.may_use(s.owner, s.grantees);

-- Loading tables in the background.

CREATE PROCEDURE repl_load(stream text, tables regclass[] = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

-- A table that is to be loaded, until it follows its stream again.
CREATE TABLE replapply.table_load (
    stream text COLLATE "C",
    relation regclass,
    step text COLLATE "C" NOT NULL, -- see LoadStep
    boundary pg_lsn,                -- of the snapshot that is read
    rows_total bigint,              -- the source's estimate
    error text[],                   -- its SQLSTATE, message, detail and hint
    failures int NOT NULL,
    retry_at timestamptz,
    statements text,                -- the DDL that it is parked for
    PRIMARY KEY (stream, relation)
);

-- Pages of a source table, which are copied and committed together.
CREATE TABLE replapply.load_range (
    stream text COLLATE "C",
    relation regclass,
    source oid,                 -- a published table
    leaf oid,                   -- or 0, to read all of the source
    first_page bigint,
    end_page bigint,            -- NULL for the last range of a leaf
    boundary pg_lsn,            -- NULL until the range is copied
    rows bigint,
    PRIMARY KEY (stream, relation, source, leaf, first_page)
);

-- The changes that have arrived for a table while it is being loaded.
CREATE TABLE replapply.parked (
    stream text COLLATE "C",
    relation regclass,          -- the table that is being loaded
    id bigserial,
    target regclass NOT NULL,   -- that table, or one of its partitions
    position pg_lsn NOT NULL,
    committed_at timestamptz,
    change text NOT NULL,
    PRIMARY KEY (stream, relation, id)
);

-- An index that a load has dropped, and has yet to build again.
CREATE TABLE replapply.deferred_index (
    stream text COLLATE "C",
    relation regclass,          -- the table that is being loaded
    leaf regclass,              -- that table, or one of its partitions
    name text COLLATE "C",
    definition text NOT NULL,   -- from USING on
    PRIMARY KEY (stream, relation, leaf, name)
);

SELECT pg_extension_config_dump('replapply.table_load', '');
SELECT pg_extension_config_dump('replapply.load_range', '');
SELECT pg_extension_config_dump('replapply.parked', '');
SELECT pg_extension_config_dump('replapply.parked_id_seq', '');
SELECT pg_extension_config_dump('replapply.deferred_index', '');

-- How each load looks to a user.  A table that no load may touch is stale.
CREATE VIEW replapply.load_states AS
SELECT stream, relation,
       CASE step WHEN 'waiting' THEN 'waiting'
                 WHEN 'refused' THEN 'stale'
                 WHEN 'index' THEN 'indexing'
                 WHEN 'tighten' THEN CASE WHEN error IS NULL THEN 'indexing' ELSE 'blocked' END
                 WHEN 'blocked' THEN 'blocked'
                 WHEN 'catch_up' THEN 'catching_up'
                 WHEN 'release' THEN 'catching_up'
                 ELSE 'loading' END AS state,
       nullif(array_to_string(error[2:], E'\n'), '') AS reason,
       (SELECT coalesce(sum(rows), 0)::bigint FROM replapply.load_range r
        WHERE (r.stream, r.relation) = (l.stream, l.relation)) AS rows_done,
       rows_total,
       (SELECT committed_at FROM replapply.parked p
        WHERE (p.stream, p.relation) = (l.stream, l.relation)
        ORDER BY id LIMIT 1) AS parked_since
FROM replapply.table_load l;

-- Following schema changes.

-- The source's tables and enums, as far as the target has been brought to them.
-- See struct Definition.
CREATE TABLE replapply.definition (
    stream text COLLATE "C",
    schema_name text COLLATE "C",
    object_name text COLLATE "C",
    source_oid oid,
    kind "char" NOT NULL,
    parent oid NOT NULL,
    fingerprint text NOT NULL,
    items text[] NOT NULL,
    relation regclass NOT NULL, -- or 0
    numbered_target oid NOT NULL,
    changed_at pg_lsn NOT NULL,
    is_open boolean NOT NULL,
    is_blocked boolean NOT NULL,
    PRIMARY KEY (stream, schema_name, object_name, source_oid)
);

-- See struct SchemaChange.
CREATE TABLE replapply.schema_change (
    id bigserial PRIMARY KEY,
    stream text COLLATE "C" NOT NULL,
    source_oid oid NOT NULL,
    source text NOT NULL,
    is_type boolean NOT NULL,
    relation regclass,
    read_at pg_lsn NOT NULL,
    seen_at timestamptz NOT NULL,
    change text NOT NULL,
    statements text,
    outcome text NOT NULL,
    reason text
);
CREATE INDEX schema_change_open ON replapply.schema_change (stream, source_oid)
WHERE outcome IN ('proposed', 'blocked');
CREATE INDEX schema_change_reading ON replapply.schema_change (stream, read_at, relation);

-- As for the record, a row whose target has been dropped is left out.
DO $$
DECLARE
    lasting text := $where$WHERE coalesce(relation::pg_catalog.oid, 0) = 0 OR relation IN
        (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$;
BEGIN
    PERFORM pg_extension_config_dump('replapply.definition', lasting);
    PERFORM pg_extension_config_dump('replapply.schema_change', lasting);
    PERFORM pg_extension_config_dump('replapply.schema_change_id_seq', '');
END $$;

-- How each schema change looks to a user.  A loader may have failed at it.
CREATE VIEW replapply.schema_change_states AS
SELECT c.id, c.stream, c.source_oid, c.source, c.relation, c.seen_at, c.change, c.statements,
       CASE WHEN l.reason IS NULL THEN c.outcome ELSE 'blocked' END AS outcome,
       coalesce(l.reason, c.reason) AS reason
FROM replapply.schema_change c
LEFT JOIN LATERAL (
    SELECT reason FROM replapply.load_states s
    WHERE c.outcome = 'proposed' AND s.state = 'blocked' AND s.stream = c.stream
      AND s.relation = ANY (c.relation || ARRAY(SELECT relid FROM pg_partition_ancestors(c.relation)))
    LIMIT 1) l ON true;

-- Each stream's record of its source's tables.

CREATE TABLE replapply.source_record (
    stream text COLLATE "C" PRIMARY KEY,
    scopes text[] NOT NULL,
    read_at pg_lsn NOT NULL
);

-- See struct RecordedTable.  Changes find their table by its name.
CREATE TABLE replapply.source_table (
    stream text COLLATE "C",
    schema_name text COLLATE "C",
    table_name text COLLATE "C",
    source_oid oid,
    ancestors text[] NOT NULL,
    has_all_kinds boolean NOT NULL,
    has_truncate boolean NOT NULL,
    row_filter text,
    marks text[] NOT NULL,
    columns text[] NOT NULL,
    parts text[] NOT NULL,
    read_at pg_lsn NOT NULL,
    relation regclass,          -- it may have been dropped since
    numbered_target oid NOT NULL,
    target_width int NOT NULL,
    target_had_rows boolean NOT NULL,
    is_excluded boolean NOT NULL,
    presence text NOT NULL,
    verdict text NOT NULL,
    reason text,
    has_older_rows boolean NOT NULL,
    truncated_by xid NOT NULL,
    proved_at pg_lsn NOT NULL,
    doubted_at pg_lsn NOT NULL,
    loaded_at timestamptz,
    verified_at timestamptz,
    PRIMARY KEY (stream, schema_name, table_name, source_oid)
);

-- See struct Sighting.
CREATE TABLE replapply.sighting (
    stream text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    schema_name text COLLATE "C" NOT NULL,
    table_name text COLLATE "C" NOT NULL,
    source_oid oid NOT NULL,
    xid xid NOT NULL,
    position pg_lsn NOT NULL,
    leaf oid NOT NULL,
    columns text[] NOT NULL,
    ancestors text[] NOT NULL,
    relation regclass NOT NULL, -- or 0
    target_had_rows boolean NOT NULL
);
CREATE INDEX sighting_key ON replapply.sighting (stream, kind, schema_name, table_name);
ALTER TABLE replapply.sighting REPLICA IDENTITY FULL;

-- A dropped target would be dumped as its OID, which may be any table's where
-- it is restored.  The next inspection finds its source table as a new one.
DO $$
DECLARE
    lasting text := $where$WHERE coalesce(relation::pg_catalog.oid, 0) = 0 OR relation IN
        (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$;
BEGIN
    PERFORM pg_extension_config_dump('replapply.source_record', '');
    PERFORM pg_extension_config_dump('replapply.source_table', lasting);
    PERFORM pg_extension_config_dump('replapply.sighting', lasting);
END $$;

-- How each recorded table looks to a user.  OFFSET 0 keeps each join a lookup.
CREATE VIEW replapply.table_states AS
SELECT t.stream, t.source_oid,
       format('%I.%I', t.schema_name, t.table_name) AS source,
       c.oid::regclass AS relation,
       coalesce(absent.state, l.state, t.verdict) AS state,
       CASE WHEN absent.state IS NOT NULL THEN b.reason
            WHEN l.state IS NULL THEN t.reason ELSE l.reason END AS reason,
       coalesce(b.reason, l.reason) IS NOT NULL AS has_load_error,
       l.rows_done, l.rows_total, t.loaded_at, t.verified_at
FROM replapply.source_table t
LEFT JOIN LATERAL (SELECT oid FROM pg_class WHERE oid = t.relation OFFSET 0) c ON true
LEFT JOIN LATERAL (
    SELECT reason FROM replapply.schema_change
    WHERE (stream, source_oid, outcome) = (t.stream, t.source_oid, 'blocked') LIMIT 1) b ON true
CROSS JOIN LATERAL (
    SELECT CASE WHEN b.reason IS NOT NULL THEN 'blocked'
                WHEN t.is_excluded THEN 'excluded'
                WHEN t.presence = 'gone' THEN 'gone'
                WHEN c.oid IS NULL THEN 'missing' END) absent (state)
LEFT JOIN LATERAL (
    SELECT * FROM replapply.load_states s
    WHERE absent.state IS NULL AND s.stream = t.stream
      AND s.relation = ANY (t.relation || ARRAY(SELECT relid FROM pg_partition_ancestors(t.relation)))
    LIMIT 1) l ON true
WHERE t.presence = 'published' OR (t.presence = 'gone' AND c.oid IS NOT NULL);

-- As a subquery, its estimated cost would have every query on its view compiled.
CREATE FUNCTION replapply.stale_table_count(stream text) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT count(*) FROM replapply.table_states
    WHERE stream = $1 AND state IN ('stale', 'missing', 'gone', 'blocked');
$$;

CREATE OR REPLACE VIEW repl_stat_streams WITH (security_barrier) AS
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
            ELSE 0 END AS stale_tables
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

CREATE OR REPLACE FUNCTION replapply.forget_stream(text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM replapply.table_options WHERE stream = $1;
    DELETE FROM replapply.bookmark WHERE stream = $1;
    DELETE FROM replapply.source_object WHERE stream = $1;
    DELETE FROM replapply.source WHERE stream = $1;
    DELETE FROM replapply.recheck WHERE stream = $1;
    DELETE FROM replapply.counter WHERE stream = $1;
    DELETE FROM replapply.conflict WHERE stream = $1;
    DELETE FROM replapply.failed WHERE stream = $1;
    DELETE FROM replapply.table_load WHERE stream = $1;
    DELETE FROM replapply.load_range WHERE stream = $1;
    DELETE FROM replapply.parked WHERE stream = $1;
    DELETE FROM replapply.source_record WHERE stream = $1;
    DELETE FROM replapply.source_table WHERE stream = $1;
    DELETE FROM replapply.sighting WHERE stream = $1;
    DELETE FROM replapply.definition WHERE stream = $1;
    DELETE FROM replapply.schema_change WHERE stream = $1;
    DELETE FROM replapply.stream WHERE name = $1;
$$;

CREATE OR REPLACE FUNCTION replapply.forget_dropped_tables() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Only what has rows here, so that other drops write nothing.
    dropped oid[] := array(
        SELECT objid FROM pg_event_trigger_dropped_objects()
        WHERE classid = 'pg_class'::regclass AND objsubid = 0
          AND (objid IN (SELECT relation::oid FROM replapply.table_options
                         UNION SELECT relation::oid FROM replapply.counters()
                         UNION SELECT relation::oid FROM replapply.failed
                         UNION SELECT relation::oid FROM replapply.table_load
                         UNION SELECT leaf::oid FROM replapply.deferred_index)
               OR (SELECT true FROM replapply.tombstone
                   WHERE relation = objid ORDER BY hash LIMIT 1)));
BEGIN
    IF dropped <> '{}' THEN
        DELETE FROM replapply.table_options WHERE relation = ANY (dropped);
        DELETE FROM replapply.counter WHERE relation = ANY (dropped);
        DELETE FROM replapply.conflict WHERE relation = ANY (dropped);
        DELETE FROM replapply.tombstone WHERE relation = ANY (dropped);
        DELETE FROM replapply.table_load WHERE relation = ANY (dropped);
        DELETE FROM replapply.load_range WHERE relation = ANY (dropped);
        DELETE FROM replapply.parked WHERE relation = ANY (dropped);
        DELETE FROM replapply.deferred_index WHERE leaf = ANY (dropped);
        -- A queued change stays: the table may be about to be made anew.
        UPDATE replapply.failed SET relation = NULL
        WHERE relation = ANY (dropped);
    END IF;
END $$;

CREATE FUNCTION repl_compare_all(stream text)
RETURNS TABLE (relation regclass, source_rows bigint, local_rows bigint,
               differing bigint, in_flight bigint, error text)
LANGUAGE c AS 'MODULE_PATHNAME';

-- The table's trigger makes every session read the extension's version again.
DELETE FROM replapply.stream WHERE false;
