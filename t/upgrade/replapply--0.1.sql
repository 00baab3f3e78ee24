\echo Use "CREATE EXTENSION replapply" to load this file. \quit

-- The extension's own tables.  They start empty, or a restore would collide
-- with their rows.  C code knows their columns by number, and finds rows
-- through the index named <table>_key, whose text columns are COLLATE "C".
-- Each has a replica identity, for publications FOR ALL TABLES.

CREATE SCHEMA replapply;

-- The default stream has no row until something is set on it.
CREATE TABLE replapply.stream (
    name text COLLATE "C" CONSTRAINT stream_key PRIMARY KEY,
    owner regrole NOT NULL,
    grantees regrole[] NOT NULL,
    options jsonb NOT NULL
);

CREATE TABLE replapply.table_options (
    stream text COLLATE "C",    -- empty for every stream
    relation regclass,
    options jsonb NOT NULL,
    CONSTRAINT table_options_key PRIMARY KEY (stream, relation)
);

-- See struct Bookmark.
CREATE TABLE replapply.bookmark (
    stream text COLLATE "C",
    partition text COLLATE "C", -- empty for none
    kind text NOT NULL,
    position text,
    committed_at timestamptz,
    applied_at timestamptz,
    partial text,
    partial_done bigint NOT NULL,
    in_transaction boolean NOT NULL,
    current text,
    current_committed_at timestamptz,
    current_seen bigint NOT NULL,
    current_is_echo boolean NOT NULL,
    has_rechecks boolean NOT NULL,
    failed_unit bigint NOT NULL,
    last_relation oid NOT NULL,
    held_truncates text,
    last_delete integer NOT NULL,
    last_other integer NOT NULL,
    CONSTRAINT bookmark_key PRIMARY KEY (stream, partition)
);

-- pgoutput's Relation and Type messages.
CREATE TABLE replapply.source_object (
    stream text COLLATE "C",
    partition text COLLATE "C",
    kind text COLLATE "C",
    id oid,
    message bytea NOT NULL,
    partial_leaves oid[] NOT NULL,
    CONSTRAINT source_object_key PRIMARY KEY (stream, partition, kind, id)
);

-- Rows that may break a deferrable constraint, while their source transaction
-- spans calls.  Not dumped: a restore builds the index, which checks them.
CREATE TABLE replapply.recheck (
    stream text COLLATE "C" NOT NULL,
    partition text COLLATE "C" NOT NULL,
    index_oid oid NOT NULL,
    row_id tid NOT NULL
);
ALTER TABLE replapply.recheck REPLICA IDENTITY FULL;

-- The PostgreSQL source that a stream's position belongs to.
CREATE TABLE replapply.source (
    stream text COLLATE "C" PRIMARY KEY,
    system_id text NOT NULL,
    publications text NOT NULL, -- their OIDs there
    owned_slot text             -- one that we made, and so drop
);

-- Not dumped, and void in a copy of the database: two followers of one slot
-- would each miss what the other took.
CREATE TABLE replapply.attachment (
    stream text COLLATE "C" PRIMARY KEY,
    database oid NOT NULL,
    started boolean NOT NULL,
    last_error text,
    last_error_at timestamptz
);

CREATE VIEW replapply.attached AS
SELECT * FROM replapply.attachment
WHERE database = (SELECT oid FROM pg_database
                  WHERE datname = current_database());

-- A table's totals are the sum of its rows here.
CREATE TABLE replapply.counter (
    stream text COLLATE "C" NOT NULL,
    relation regclass NOT NULL,
    last_applied_at timestamptz NOT NULL,
    inserts bigint NOT NULL,
    updates bigint NOT NULL,
    deletes bigint NOT NULL,
    truncates bigint NOT NULL,
    noops bigint NOT NULL,
    insert_exists bigint NOT NULL,
    update_differs bigint NOT NULL,
    update_missing bigint NOT NULL,
    update_exists bigint NOT NULL,
    delete_differs bigint NOT NULL,
    delete_missing bigint NOT NULL
);
CREATE INDEX counter_key ON replapply.counter (stream, relation);
ALTER TABLE replapply.counter REPLICA IDENTITY FULL;

CREATE TABLE replapply.conflict (
    id bigserial CONSTRAINT conflict_key PRIMARY KEY,
    logged_at timestamptz NOT NULL,
    stream text COLLATE "C" NOT NULL,
    relation regclass,          -- a discarded change may have had none
    conflict text NOT NULL,
    resolution text NOT NULL,
    key json,
    local_row json,
    source_old json,
    source_new json,
    result_row json,
    position text,
    change json,                -- a discarded one, as it was queued
    original json
);

CREATE TABLE replapply.failed (
    stream text COLLATE "C",
    unit bigint,                -- the id of its transaction's first change
    id bigserial UNIQUE,
    relation regclass,
    key json,
    change json NOT NULL,
    original json,
    sender regrole NOT NULL,
    position text,
    sqlstate text,
    message text,
    detail text,
    hint text,
    blocked_by bigint,
    attempts int NOT NULL,
    failed_at timestamptz NOT NULL,
    CONSTRAINT failed_key PRIMARY KEY (stream, unit, id)
);

-- Every name that this database has had.  See catalog/site.c.
CREATE TABLE replapply.site (
    name text COLLATE "C" PRIMARY KEY,
    database oid NOT NULL       -- 0 for a former name
);

-- See multiwriter/tombstone.c.
CREATE TABLE replapply.tombstone (
    relation regclass NOT NULL,
    hash bigint NOT NULL,
    key text[],
    version text NOT NULL,      -- only a generation
    inserted_at timestamptz NOT NULL,   -- that generation's time
    deleted_at timestamptz NOT NULL
);
CREATE INDEX tombstone_key ON replapply.tombstone (relation, hash);
ALTER TABLE replapply.tombstone REPLICA IDENTITY FULL;

-- The role or, if it is gone, an OID that no role ever has.
CREATE FUNCTION replapply.existing(role regrole) RETURNS regrole
LANGUAGE sql STABLE
RETURN coalesce((SELECT oid FROM pg_roles WHERE oid = role), 1);

-- Temporary tables and roles go with no event to clean up after them.  A
-- dropped role would be dumped as its OID, which may be anybody's where it is
-- restored, so the condition for a table with roles swaps in corrected rows.
DO $$
DECLARE
    lasting text := $where$WHERE relation IS NULL OR relation IN
        (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$;
BEGIN
    PERFORM pg_extension_config_dump('replapply.stream', $where$WHERE false
        UNION ALL SELECT name, replapply.existing(owner),
            array(SELECT role FROM pg_catalog.unnest(grantees) role
                  WHERE replapply.existing(role) = role), options
        FROM replapply.stream$where$);
    PERFORM pg_extension_config_dump('replapply.table_options', lasting);
    PERFORM pg_extension_config_dump('replapply.bookmark', '');
    PERFORM pg_extension_config_dump('replapply.source_object', '');
    PERFORM pg_extension_config_dump('replapply.source', '');
    PERFORM pg_extension_config_dump('replapply.counter', lasting);
    PERFORM pg_extension_config_dump('replapply.conflict', lasting);
    PERFORM pg_extension_config_dump('replapply.conflict_id_seq', '');
    PERFORM pg_extension_config_dump('replapply.failed', $where$WHERE false
        UNION ALL SELECT kept.* FROM
            (SELECT f::replapply.failed FROM replapply.failed f $where$ || lasting || $where$) rows,
            pg_catalog.json_populate_record(f, pg_catalog.json_build_object(
                'sender', replapply.existing((f).sender)::oid)) kept$where$);
    PERFORM pg_extension_config_dump('replapply.failed_id_seq', '');
    PERFORM pg_extension_config_dump('replapply.site',
        'WHERE false UNION ALL SELECT name, 0::pg_catalog.oid FROM replapply.site');
    PERFORM pg_extension_config_dump('replapply.tombstone', '');
END $$;

-- What keeps the extension's tables in step with everything else.

CREATE FUNCTION replapply.options_changed() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_options_changed';

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.stream EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.stream ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.table_options EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.table_options ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.site EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.site ENABLE ALWAYS TRIGGER changed;

-- Positions and counts stay in memory until commit, or until they are read.
CREATE FUNCTION replapply.flush() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_flush';

CREATE FUNCTION replapply.bookmarks() RETURNS SETOF replapply.bookmark
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT replapply.flush();
    SELECT * FROM replapply.bookmark;
$$;

CREATE FUNCTION replapply.counters() RETURNS SETOF replapply.counter
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT replapply.flush();
    SELECT * FROM replapply.counter;
$$;

CREATE FUNCTION replapply.forget_stream(text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM replapply.table_options WHERE stream = $1;
    DELETE FROM replapply.bookmark WHERE stream = $1;
    DELETE FROM replapply.source_object WHERE stream = $1;
    DELETE FROM replapply.source WHERE stream = $1;
    DELETE FROM replapply.recheck WHERE stream = $1;
    DELETE FROM replapply.counter WHERE stream = $1;
    DELETE FROM replapply.conflict WHERE stream = $1;
    DELETE FROM replapply.failed WHERE stream = $1;
    DELETE FROM replapply.stream WHERE name = $1;
$$;

CREATE FUNCTION replapply.forget_dropped_tables() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Only what has rows here, so that other drops write nothing.
    dropped oid[] := array(
        SELECT objid FROM pg_event_trigger_dropped_objects()
        WHERE classid = 'pg_class'::regclass AND objsubid = 0
          AND (objid IN (SELECT relation::oid FROM replapply.table_options
                         UNION SELECT relation::oid FROM replapply.counters()
                         UNION SELECT relation::oid FROM replapply.failed)
               OR (SELECT true FROM replapply.tombstone
                   WHERE relation = objid ORDER BY hash LIMIT 1)));
BEGIN
    IF dropped <> '{}' THEN
        DELETE FROM replapply.table_options WHERE relation = ANY (dropped);
        DELETE FROM replapply.counter WHERE relation = ANY (dropped);
        DELETE FROM replapply.conflict WHERE relation = ANY (dropped);
        DELETE FROM replapply.tombstone WHERE relation = ANY (dropped);
        -- A queued change stays: the table may be about to be made anew.
        UPDATE replapply.failed SET relation = NULL
        WHERE relation = ANY (dropped);
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_forget_dropped_tables ON sql_drop
EXECUTE FUNCTION replapply.forget_dropped_tables();
ALTER EVENT TRIGGER replapply_forget_dropped_tables ENABLE ALWAYS;

CREATE VIEW replapply.streams AS
SELECT name, owner, grantees, options FROM replapply.stream
UNION ALL
SELECT 'default', extowner::regrole, '{}', '{}' FROM pg_extension
WHERE extname = 'replapply'
  AND NOT EXISTS (SELECT FROM replapply.stream WHERE name = 'default');

-- A two-way stream or several named ones write the table, with the given one.
CREATE FUNCTION replapply.is_shared(oid, text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT count(*) FILTER (WHERE name <> 'default') > 1
        OR bool_or(options @> '{"two_way": true}')
    FROM replapply.streams
    WHERE name = $2
       OR name IN (SELECT stream FROM replapply.counter WHERE relation = $1)
       OR name IN (SELECT stream FROM replapply.table_options
                   WHERE relation = $1)
$$;

-- Applying changes, and what a conflict trigger calls.

CREATE TYPE repl_result AS (
    applied bigint,
    resolved bigint,
    noops bigint,
    duplicates bigint,
    filtered bigint,
    failed bigint,
    position text
);

DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{text,json,jsonb,bytea,"text[]","bytea[]"}'::text[]
    LOOP
        EXECUTE format($create$
            CREATE FUNCTION repl_apply(changes %1$s, %2$s)
            RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

            CREATE FUNCTION repl_explain(changes %1$s, %2$s)
            RETURNS TABLE (n bigint, relation regclass, op text, conflict text,
                           resolution text, result_row jsonb, error text)
            LANGUAGE c AS 'MODULE_PATHNAME'$create$,
            type,
            $arguments$stream text = 'default', format text = NULL,
                handle_collisions boolean = NULL, partition text = NULL,
                offsets bigint[] = NULL, lsns pg_lsn[] = NULL$arguments$);
    END LOOP;
END $$;

CREATE FUNCTION repl_insert(
    target regclass, new_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_update(
    target regclass, old_row jsonb, new_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_delete(
    target regclass, old_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_in_conflict(conflict text = NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_use_default() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_source_old(anyelement) RETURNS anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_source_new(anyelement) RETURNS anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_conflict(
    OUT conflict text, OUT stream text, OUT "position" text,
    OUT committed_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME';

-- Streams and options.  Each option is declared once, in catalog/options.c.

CREATE FUNCTION replapply.option_list(
    OUT n int, OUT name text, OUT type text,
    OUT of_stream boolean, OUT of_table boolean)
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_option_list';

CREATE FUNCTION replapply.options_in_effect(stream text, relation oid)
RETURNS jsonb STRICT
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_options_in_effect';

-- Roles may have been dropped since they were stored.
CREATE FUNCTION replapply.may_use(owner regrole, grantees regrole[])
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(grantees || owner) role
               WHERE pg_has_role(role::oid, 'USAGE'));

CREATE FUNCTION repl_create_stream(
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
    owner regrole = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_alter_stream(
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
    owner regrole = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_set_table(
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
    accept_redelivery boolean = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE VIEW repl_streams WITH (security_barrier) AS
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
         time_unit text, accept_redelivery boolean)
WHERE replapply.may_use(s.owner, s.grantees);

CREATE VIEW repl_tables WITH (security_barrier) AS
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
         accept_redelivery boolean)
WHERE (s.name, c.oid) IN
      (SELECT s.name, t.relation
       FROM replapply.table_options t
       JOIN replapply.streams s ON t.stream IN (s.name, ''))
  AND (replapply.may_use(s.owner, s.grantees)
       OR pg_has_role(c.relowner, 'USAGE'));

CREATE FUNCTION repl_reset_stream(stream text, options text[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_reset_table(
    target regclass, stream text = NULL, options text[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_drop_stream(stream text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_grant(stream text, role regrole)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_revoke(stream text, role regrole)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_set_position(
    stream text, to_position text, partition text = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

GRANT SELECT ON repl_streams, repl_tables TO PUBLIC;

-- Following a PostgreSQL source.

CREATE PROCEDURE repl_pull(stream text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_start(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_stop(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_wait(stream text, timeout interval = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.worker_status(
    stream text, OUT pid int, OUT lag interval, OUT lag_bytes bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_worker_status';

CREATE FUNCTION replapply.before_drop() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_before_drop';

CREATE EVENT TRIGGER replapply_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION') EXECUTE FUNCTION replapply.before_drop();
ALTER EVENT TRIGGER replapply_before_drop ENABLE ALWAYS;

-- Refresh and compare.

CREATE FUNCTION repl_refresh(
    target regclass, source regclass = NULL, query text = NULL,
    stream text = 'default', order_by text = NULL,
    delete_extra boolean = true, allow_empty boolean = false,
    force boolean = false, dry_run boolean = false,
    OUT inserted bigint, OUT updated bigint, OUT deleted bigint,
    OUT unchanged bigint, OUT duplicates bigint, OUT failed bigint)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_refresh_all(
    stream text, delete_extra boolean = true, allow_empty boolean = false,
    force boolean = false)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_compare(
    target regclass, source regclass = NULL, query text = NULL,
    stream text = 'default')
RETURNS TABLE (key jsonb, difference text, columns text[], local_row jsonb,
               source_row jsonb)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_sync_sequences(stream text = 'default')
RETURNS TABLE (sequence regclass, last_value bigint)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.refresh_progress(pid int)
RETURNS TABLE (relation regclass, operation text, phase text,
               rows_read bigint, rows_written bigint)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_refresh_progress';

-- pg_stat_activity shows a process's state only to those who may watch it.
CREATE VIEW repl_progress AS
SELECT pid, p.*
FROM pg_stat_activity, replapply.refresh_progress(pid) p
WHERE datname = current_database() AND state = 'active';

GRANT SELECT ON repl_progress TO PUBLIC;

-- The failure queue, and foreseeing failures.

CREATE FUNCTION repl_retry(stream text = 'default', ids bigint[] = NULL)
RETURNS TABLE (id bigint, outcome text, message text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_edit_failed(id bigint, change jsonb) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_discard(ids bigint[]) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_check(stream text = 'default', max_slot_wal text = '256MB')
RETURNS TABLE (relation regclass, severity text, problem text, hint text)
LANGUAGE c AS 'MODULE_PATHNAME';

-- What is recorded.  Anyone may read the views, and sees what they may.

CREATE VIEW replapply.watched_streams AS
SELECT * FROM replapply.streams
WHERE replapply.may_use(owner, grantees) OR pg_has_role('pg_monitor', 'USAGE');

-- A json column can hold what jsonb cannot, and must not break a whole view.
CREATE FUNCTION replapply.as_jsonb(value json) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN value::jsonb;
EXCEPTION WHEN data_exception THEN
    RETURN to_jsonb(value::text);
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
       replapply.as_jsonb(original) AS original
FROM replapply.conflict JOIN replapply.streams ON name = stream
WHERE replapply.may_read(relation, owner);

CREATE VIEW repl_positions WITH (security_barrier) AS
SELECT stream, nullif(partition, '') AS partition, position
FROM replapply.bookmarks()
WHERE position IS NOT NULL
  AND stream IN (SELECT name FROM replapply.watched_streams);

CREATE VIEW repl_stat_tables WITH (security_barrier) AS
SELECT stream, relation,
       sum(inserts)::bigint AS inserts,
       sum(updates)::bigint AS updates,
       sum(deletes)::bigint AS deletes,
       sum(noops)::bigint AS noops,
       sum(insert_exists)::bigint AS insert_exists,
       sum(update_differs)::bigint AS update_differs,
       sum(update_missing)::bigint AS update_missing,
       sum(update_exists)::bigint AS update_exists,
       sum(delete_differs)::bigint AS delete_differs,
       sum(delete_missing)::bigint AS delete_missing,
       sum(truncates)::bigint AS truncates
FROM replapply.counters() JOIN pg_class c ON c.oid = relation
WHERE stream IN (SELECT name FROM replapply.watched_streams)
   OR pg_has_role(c.relowner, 'USAGE')
GROUP BY stream, relation;

CREATE VIEW repl_stat_streams WITH (security_barrier) AS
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

GRANT SELECT ON repl_conflicts, repl_failed, repl_positions, repl_stat_tables,
    repl_stat_streams TO PUBLIC;

CREATE FUNCTION repl_purge(older_than interval) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

-- Tables that several sites write.

CREATE FUNCTION repl_set_site(site text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_site() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_enable_multiwriter(
    target regclass, delta_columns text[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_disable_multiwriter(target regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_show_version(version text)
RETURNS TABLE (kind text, column_name text, site text, written_at timestamptz,
               changes bigint, sum text)
LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5 AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.keep_version() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_keep_version';

CREATE FUNCTION replapply.guard_partitions() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_guard_partitions';

CREATE EVENT TRIGGER replapply_before_partitioning ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'DROP TABLE')
EXECUTE FUNCTION replapply.guard_partitions();
ALTER EVENT TRIGGER replapply_before_partitioning ENABLE ALWAYS;

CREATE EVENT TRIGGER replapply_after_partitioning ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'CREATE TABLE', 'CREATE FOREIGN TABLE')
EXECUTE FUNCTION replapply.guard_partitions();
ALTER EVENT TRIGGER replapply_after_partitioning ENABLE ALWAYS;

-- Each multiwriter table, with its key's columns in the order of a tombstone's.
CREATE VIEW replapply.multiwriter AS
SELECT tgrelid AS relation,
       array(SELECT attname::text
             FROM unnest(tgattr) WITH ORDINALITY k (number, place)
             JOIN pg_attribute ON attrelid = tgrelid AND attnum = number
             WHERE place < cardinality(tgattr)
             ORDER BY place) AS key_columns
FROM pg_trigger
WHERE tgfoid = 'replapply.keep_version'::regproc AND tgparentid = 0
  AND tgattr <> '';

CREATE VIEW repl_tombstones WITH (security_barrier) AS
SELECT t.relation, jsonb_object(key_columns, key) AS key, version, deleted_at
FROM replapply.tombstone t JOIN replapply.multiwriter m ON m.relation = t.relation
WHERE replapply.may_read(t.relation, NULL);

GRANT SELECT ON repl_tombstones TO PUBLIC;
