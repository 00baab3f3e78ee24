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
    ADD deleted_values text,
    ADD current_xid xid NOT NULL DEFAULT '0';

ALTER TABLE replapply.source
    ADD timeline text,
    ADD was_standby boolean NOT NULL DEFAULT false,
    ADD divergence text[],
    ADD site text;

ALTER TABLE replapply.failed
    ADD source_names json, ADD transaction text, ADD committed_at timestamptz;

ALTER TABLE replapply.conflict
    ADD committed_at timestamptz, ADD lost_columns text[], ADD winner text, ADD loser text;

ALTER TABLE replapply.counter
    ADD duplicates bigint NOT NULL DEFAULT 0,
    ADD filtered bigint NOT NULL DEFAULT 0,
    ADD unpositioned bigint NOT NULL DEFAULT 0,
    ADD errors bigint NOT NULL DEFAULT 0,
    ADD discarded bigint NOT NULL DEFAULT 0,
    ADD loaded_rows bigint NOT NULL DEFAULT 0,
    ADD since timestamptz;

SELECT pg_extension_config_dump('replapply.counter', $where$WHERE relation::pg_catalog.oid = 0 OR relation IN
        (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);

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

-- Some functions gain arguments.  A new function would lack users' grants and
-- dependants, and calls would be ambiguous beside the old one.  So the old ones
-- take on the new signature; a stored call gets the defaults for what it lacks.
CREATE PROCEDURE replapply.pass_signature_to(VARIADIC names name[]) LANGUAGE sql AS $$
    UPDATE pg_proc old
    SET (pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults) =
        (SELECT pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults
         FROM pg_proc WHERE oid = to_regproc('replapply.new_signature'))
    WHERE proname = ANY (names)
      AND oid IN (SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
                  WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
                    AND extname = 'replapply');
$$;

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
CALL replapply.pass_signature_to('repl_create_stream', 'repl_alter_stream');
DROP FUNCTION replapply.new_signature;

CREATE FUNCTION replapply.new_signature(
    target regclass, stream text = NULL,
    insert_exists text = NULL, update_differs text = NULL,
    update_missing text = NULL, update_exists text = NULL,
    delete_differs text = NULL, delete_missing text = NULL,
    handle_collisions boolean = NULL, collisions_until text = NULL,
    collisions_for interval = NULL, noop_update text = NULL,
    unknown_columns text = NULL, on_truncate text = NULL,
    log_conflicts text = NULL, source text = NULL, key_columns text[] = NULL,
    compare_columns text[] = NULL, delta_columns text[] = NULL,
    version_column text = NULL, ignore_columns text[] = NULL,
    local_columns text[] = NULL, column_map jsonb = NULL, filter text = NULL,
    full_images boolean = NULL, decimal_mode text = NULL, time_unit text = NULL,
    accept_redelivery boolean = NULL,
    deleted_column text = NULL, history_table regclass = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'repl_set_table';
CALL replapply.pass_signature_to('repl_set_table');
DROP FUNCTION replapply.new_signature;

CREATE FUNCTION replapply.new_signature(
    older_than interval = NULL, log_older_than interval = NULL,
    tombstones_older_than interval = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'repl_purge';
CALL replapply.pass_signature_to('repl_purge');
DROP FUNCTION replapply.new_signature;

CREATE FUNCTION replapply.new_signature(
    target regclass, delta_columns text[] = NULL, merge jsonb = NULL,
    column_groups jsonb = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'repl_enable_multiwriter';
CALL replapply.pass_signature_to('repl_enable_multiwriter');
DROP FUNCTION replapply.new_signature;

DROP PROCEDURE replapply.pass_signature_to;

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
    xid xid NOT NULL,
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

-- What the operator's functions and views need.

-- The totals that replapply.counter had when they were last reset, at "since".
CREATE TABLE replapply.counter_reset (
    LIKE replapply.counter,
    PRIMARY KEY (stream, relation)
);

-- How many findings a stream's last repl_check() had.
CREATE TABLE replapply.last_check (
    stream text COLLATE "C" PRIMARY KEY,
    checked_at timestamptz NOT NULL,
    errors int NOT NULL,
    warnings int NOT NULL
);

-- See struct Stoppage.
CREATE TABLE replapply.stoppage (
    stream text COLLATE "C" PRIMARY KEY,
    position pg_lsn NOT NULL,
    failed text,
    description text,
    skipped text[] NOT NULL,
    skips_all boolean NOT NULL
);

SELECT pg_extension_config_dump('replapply.counter_reset', $where$WHERE relation::pg_catalog.oid = 0 OR relation IN
    (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);
SELECT pg_extension_config_dump('replapply.last_check', '');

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

CREATE OR REPLACE VIEW repl_stat_tables WITH (security_barrier) AS
SELECT stream, relation, inserts, updates, deletes, noops, insert_exists, update_differs,
       update_missing, update_exists, delete_differs, delete_missing, truncates,
       since AS stats_since
FROM replapply.counts JOIN pg_class c ON c.oid = relation
WHERE stream IN (SELECT name FROM replapply.watched_streams)
   OR pg_has_role(c.relowner, 'USAGE');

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
    DELETE FROM replapply.counter_reset WHERE stream = $1;
    DELETE FROM replapply.last_check WHERE stream = $1;
    DELETE FROM replapply.stoppage WHERE stream = $1;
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
    UPDATE replapply.member_link SET stream = NULL, identities = NULL WHERE stream = $1;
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
        DELETE FROM replapply.counter_reset WHERE relation = ANY (dropped);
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

CREATE OR REPLACE VIEW repl_tables WITH (security_barrier) AS
SELECT s.name AS stream, c.oid::regclass AS relation, o.*
FROM replapply.streams s, pg_class c,
     jsonb_to_record(replapply.options_in_effect(s.name, c.oid)) o (
         insert_exists text, update_differs text, update_missing text,
         update_exists text, delete_differs text, delete_missing text,
         handle_collisions boolean, collisions_until text,
         collisions_for timestamptz, noop_update text, unknown_columns text,
         on_truncate text, log_conflicts text, source text, key_columns text[],
         compare_columns text[], delta_columns text[], version_column text,
         ignore_columns text[], local_columns text[], column_map jsonb,
         filter text, full_images boolean, decimal_mode text, time_unit text,
         accept_redelivery boolean, deleted_column text, history_table regclass)
WHERE (s.name, c.oid) IN
      (SELECT s.name, t.relation
       FROM replapply.table_options t
       JOIN replapply.streams s ON t.stream IN (s.name, ''))
  AND (replapply.may_use(s.owner, s.grantees)
       OR pg_has_role(c.relowner, 'USAGE'));

CREATE OR REPLACE VIEW repl_conflicts WITH (security_barrier) AS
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

CREATE FUNCTION repl_change(
    OUT op text, OUT stream text, OUT source text, OUT "position" text,
    OUT transaction text, OUT committed_at timestamptz)
LANGUAGE c STABLE AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_skip(stream text, whole_transaction boolean = false) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_reset_stats(stream text = NULL, target regclass = NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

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

-- The history of a table's rows.

-- See struct HistoryPeriod.
CREATE TABLE replapply.history_period (
    relation regclass,
    began_at timestamptz,
    ended_at timestamptz,
    history_table regclass NOT NULL,
    first_order bigint NOT NULL,
    key_columns text[] NOT NULL,
    PRIMARY KEY (relation, began_at)
);

SELECT pg_extension_config_dump('replapply.history_period', $where$WHERE relation IN
    (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);

CREATE FUNCTION repl_keep_history(target regclass) RETURNS regclass
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_as_of(row_type anyelement, at timestamptz) RETURNS SETOF anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.retire_history_column(history_table oid, name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_retire_history_column';

-- Only a drop that bears on a history needs the library, or writes anything.
CREATE FUNCTION replapply.follow_history_drops() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped oid[] := array(SELECT objid FROM pg_event_trigger_dropped_objects()
                           WHERE classid = 'pg_class'::regclass AND objsubid = 0);
    period replapply.history_period;
BEGIN
    FOR period IN
        SELECT DISTINCT ON (relation, history_table) * FROM replapply.history_period
        WHERE relation <> ALL (dropped) AND relation IN
              (SELECT relation FROM replapply.history_period, pg_event_trigger_dropped_objects()
               WHERE objid IN (relation, history_table))
        ORDER BY relation, history_table, began_at DESC
    LOOP
        IF period.history_table <> ALL (dropped) THEN
            PERFORM replapply.retire_history_column(period.history_table, address_names[3])
            FROM pg_event_trigger_dropped_objects()
            WHERE classid = 'pg_class'::regclass AND objid = period.relation AND objsubid > 0;
        ELSIF period.ended_at IS NULL THEN
            -- An error would make pg_restore --clean load the history twice.
            RAISE WARNING USING
                MESSAGE = format('table %s has lost its history table, and takes no changes', period.relation),
                HINT = format('Begin another with repl_keep_history(), or do without: SELECT repl_reset_table(%L, options => ''{history_table}'');',
                              period.relation);
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM replapply.history_period
               WHERE relation = ANY (dropped) OR history_table = ANY (dropped)) THEN
        DELETE FROM replapply.history_period
        WHERE relation = ANY (dropped) OR history_table = ANY (dropped);
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_follow_history_drops ON sql_drop
EXECUTE FUNCTION replapply.follow_history_drops();
ALTER EVENT TRIGGER replapply_follow_history_drops ENABLE ALWAYS;

CREATE FUNCTION replapply.follow_history() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_follow_history';

CREATE EVENT TRIGGER replapply_history_before_ddl ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE', 'DROP OWNED', 'DROP SCHEMA', 'DROP TABLE')
EXECUTE FUNCTION replapply.follow_history();
ALTER EVENT TRIGGER replapply_history_before_ddl ENABLE ALWAYS;

CREATE EVENT TRIGGER replapply_history_after_ddl ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE') EXECUTE FUNCTION replapply.follow_history();
ALTER EVENT TRIGGER replapply_history_after_ddl ENABLE ALWAYS;

-- Sites that have joined each other.  The calls of src/sites/ run the private
-- functions here at every member.

-- Every identity that the membership has had; see struct Member.
CREATE TABLE replapply.member (
    identity text COLLATE "C" PRIMARY KEY,
    site text COLLATE "C" NOT NULL,
    number int NOT NULL,
    conninfo text NOT NULL,
    state text NOT NULL
);

-- Which of those this database is.  It has at most one row.
CREATE TABLE replapply.membership (
    id uuid PRIMARY KEY,
    identity text COLLATE "C" NOT NULL,
    is_rewound boolean NOT NULL
);

-- This site's half of the two streams between it and another.
CREATE TABLE replapply.member_link (
    site text COLLATE "C" PRIMARY KEY,
    stream text COLLATE "C",    -- from that site
    identities text[],          -- ours and its, when the stream was attached
    conninfo text,              -- its, then
    is_loaded boolean,
    slot text,                  -- here, for its stream from this site
    publications text[]         -- that this stream reads
);

SELECT pg_extension_config_dump('replapply.member', '');
SELECT pg_extension_config_dump('replapply.membership', '');
SELECT pg_extension_config_dump('replapply.member_link', '');

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.member EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.member ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.membership EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.membership ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.member_link EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.member_link ENABLE ALWAYS TRIGGER changed;

CREATE PROCEDURE repl_join(site text, conninfo text, via text = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_part(site text, force boolean = false)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_rejoin(conninfo text = NULL, via text = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_wait_all(timeout interval = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

-- A copy that pg_dump has made has no name, and so counts as rewound.
CREATE FUNCTION replapply.standing(OUT id uuid, OUT identity text, OUT is_rewound boolean)
LANGUAGE sql SECURITY DEFINER BEGIN ATOMIC
    SELECT m.id, m.identity, m.is_rewound OR m.identity IS DISTINCT FROM repl_site()
    FROM replapply.membership m;
END;

CREATE VIEW repl_sites WITH (security_barrier) AS
SELECT m.site, m.number,
       CASE WHEN m.identity = here.identity AND is_rewound THEN 'rewound'
            WHEN m.state IN ('drained', 'withdrawn') THEN 'parting'
            WHEN m.state <> 'active' OR m.identity = here.identity OR s.state = 'running'
            THEN m.state
            ELSE coalesce(s.state, 'unlinked') END AS state,
       s.lag, coalesce(s.failed, 0) AS failed, s.last_error
FROM replapply.standing() here, replapply.member m
LEFT JOIN replapply.member_link l USING (site)
LEFT JOIN repl_stat_streams s USING (stream)
WHERE m.state NOT IN ('replaced', 'parted', 'expelled') AND pg_has_role('pg_monitor', 'USAGE')
  AND here.identity NOT IN (SELECT identity FROM replapply.member WHERE state IN ('parted', 'expelled'))
ORDER BY m.number;

GRANT SELECT ON repl_sites TO PUBLIC;

CREATE FUNCTION replapply.members() RETURNS SETOF replapply.member
LANGUAGE sql AS 'TABLE replapply.member';

CREATE FUNCTION replapply.links() RETURNS SETOF replapply.member_link
LANGUAGE sql AS 'TABLE replapply.member_link';

CREATE FUNCTION replapply.store_member(text, text, int, text, text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO replapply.member VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (identity) DO UPDATE SET conninfo = $4, state = $5;
$$;

CREATE FUNCTION replapply.forget_members() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM replapply.membership;
    DELETE FROM replapply.member;
$$;

-- The links stay, to be renewed or removed.
CREATE FUNCTION replapply.take_identity(id uuid, identity text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT replapply.forget_members();
    SELECT repl_set_site($2);
    INSERT INTO replapply.membership VALUES ($1, $2, false);
    UPDATE replapply.member_link SET identities = NULL;
END;

CREATE FUNCTION replapply.former_names() RETURNS SETOF text
LANGUAGE sql BEGIN ATOMIC
    SELECT name FROM replapply.site WHERE name IS DISTINCT FROM repl_site();
END;

CREATE FUNCTION replapply.forget_horizons() RETURNS SETOF regclass
LANGUAGE sql AS 'DELETE FROM replapply.tombstone WHERE key IS NULL RETURNING relation';

-- What each member's stream would miss, and the publication to add it to.
CREATE FUNCTION replapply.unpublished(OUT relation regclass, OUT publication text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT DISTINCT absent, names[1]
    FROM (SELECT publications FROM replapply.member_link WHERE publications IS NOT NULL
          UNION SELECT '{replapply_sites}') p (names),
         LATERAL (SELECT relation FROM replapply.multiwriter
                  EXCEPT SELECT coalesce(pg_partition_root(t.relid), t.relid)
                  FROM unnest(names) name, pg_get_publication_tables(name) t
                  EXCEPT SELECT prrelid FROM pg_publication_rel
                  JOIN pg_publication ON pg_publication.oid = prpubid
                  WHERE pubname = ANY (names)) a (absent);
$$;

CREATE FUNCTION replapply.publish_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'replapply_sites') THEN
        CREATE PUBLICATION replapply_sites WITH (publish_via_partition_root);
    END IF;
    FOR command IN
        SELECT format('ALTER PUBLICATION %I ADD TABLE %s', publication, string_agg(relation::text, ', '))
        FROM replapply.unpublished() GROUP BY publication
    LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Have a site's stream read another slot here, or with NULL none.  The slot is
-- named before it is made, so that no crash can leave it behind.
CREATE FUNCTION replapply.serve_site(site text, slot text, publications text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    old pg_replication_slots;
BEGIN
    LOOP
        SELECT s.* INTO old FROM pg_replication_slots s JOIN replapply.member_link l ON l.slot = slot_name
        WHERE l.site = $1 AND l.slot IS DISTINCT FROM $2 AND database = current_database();
        EXIT WHEN NOT FOUND;
        BEGIN
            PERFORM pg_terminate_backend(old.active_pid);
            PERFORM pg_drop_replication_slot(old.slot_name);
        EXCEPTION WHEN object_in_use OR undefined_object THEN
            PERFORM pg_sleep(0.01);
        END;
    END LOOP;
    INSERT INTO replapply.member_link AS l (site, slot, publications) VALUES ($1, $2, $3)
    ON CONFLICT ON CONSTRAINT member_link_pkey DO UPDATE SET slot = $2, publications = $3;
    IF $2 IS NOT NULL THEN
        PERFORM replapply.publish_tables();
    END IF;
END $$;

CREATE FUNCTION replapply.store_link(
    site text, stream text, identities text[], conninfo text, is_loaded boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO replapply.member_link VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (site) DO UPDATE SET stream = $2, identities = $3, conninfo = $4, is_loaded = $5;
$$;

-- The two-way streams that were made by hand, and are no link yet.
CREATE FUNCTION replapply.loose_streams(OUT stream text, OUT system_id text, OUT slot text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT name, system_id, options ->> 'slot'
    FROM replapply.stream JOIN replapply.source ON stream = name JOIN replapply.attached USING (stream)
    WHERE options @> '{"two_way": true}'
      AND NOT EXISTS (SELECT FROM replapply.member_link l WHERE l.stream = name)
    ORDER BY name;
$$;

-- Stop a link's stream for good, and log what it still has queued.  Its slot is
-- left to serve_site().
CREATE FUNCTION replapply.close_stream(stream text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT repl_stop($1) FROM replapply.attached a WHERE a.stream = $1;
    SELECT repl_discard(array(SELECT id FROM replapply.failed f WHERE f.stream = $1));
    UPDATE replapply.source s SET owned_slot = NULL WHERE s.stream = $1;
END;

-- The log of a site's stream outlives it, as that of the default stream.
CREATE FUNCTION replapply.drop_link(site text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE replapply.conflict c SET stream = 'default'
    FROM replapply.member_link l WHERE l.site = $1 AND c.stream = l.stream;
    SELECT repl_drop_stream(stream) FROM replapply.member_link l
    WHERE l.site = $1 AND stream IS NOT NULL;
    DELETE FROM replapply.member_link l WHERE l.site = $1;
END;

-- What this site can tell another of whether that has been rewound: if it is
-- still a member, and how far this site has followed it.
CREATE FUNCTION replapply.account_of(
    identities text[], OUT has_ended boolean, OUT "position" pg_lsn, OUT has_diverged boolean)
LANGUAGE sql AS $$
    SELECT state NOT IN ('joining', 'active', 'parting', 'drained', 'withdrawn'),
           b.position::pg_lsn, divergence IS NOT NULL
    FROM replapply.member m
    LEFT JOIN replapply.member_link l ON l.site = m.site AND l.identities = $1
    LEFT JOIN replapply.source USING (stream)
    LEFT JOIN replapply.bookmark b ON b.stream = l.stream AND partition = ''
    WHERE identity = $1[2];
$$;

CREATE FUNCTION replapply.multiwriter_names() RETURNS SETOF text
LANGUAGE sql AS 'SELECT relation::regclass::text FROM replapply.multiwriter ORDER BY 1';

-- A row for each replicated column of one table, or of all.  The last two are the
-- same for a whole table.
CREATE FUNCTION replapply.multiwriter_columns(
    target regclass = NULL, OUT relation text, OUT name text, OUT shape text,
    OUT description text, OUT rule text, OUT rules text[], OUT labels text[])
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_multiwriter_columns';

CREATE FUNCTION replapply.enable_like(target regclass, rules text[], labels text[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_enable_like';

CREATE FUNCTION replapply.vet_tables(model text, former_name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_vet_tables';

-- See sites/keys.c for these four.
CREATE FUNCTION replapply.table_sequences(
    target regclass, OUT name text, OUT sequence text, OUT increment bigint, OUT minimum bigint,
    OUT maximum bigint, OUT last_value bigint, OUT is_called boolean, OUT cycles boolean,
    OUT is_plain boolean, OUT is_multiwriter boolean)
RETURNS SETOF record LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_table_sequences';

CREATE FUNCTION replapply.furthest_key(target regclass, name text, first bigint, last bigint)
RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_furthest_key';

CREATE FUNCTION replapply.pass_key(sequence regclass, increment bigint, key bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_pass_key';

CREATE FUNCTION replapply.share_keys(tells_others boolean) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_share_keys';

-- The table's trigger makes every session read the extension's version again.
DELETE FROM replapply.stream WHERE false;
