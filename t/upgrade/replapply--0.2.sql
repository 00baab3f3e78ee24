\echo Use "CREATE EXTENSION replapply" to load this file. \quit

-- The extension's own tables.  They start empty, or a restore would collide
-- with their rows.  C code knows their columns by number, and finds rows
-- through the primary key, or else the index named <table>_key.  Indexed text
-- columns are COLLATE "C".  A column that 0.1 lacked has a default, for dumps.
-- Each has a replica identity, for publications FOR ALL TABLES.

CREATE SCHEMA replapply;

-- The default stream has no row until something is set on it.
CREATE TABLE replapply.stream (
    name text COLLATE "C" PRIMARY KEY,
    owner regrole NOT NULL,
    grantees regrole[] NOT NULL,
    options jsonb NOT NULL CHECK (NOT options ? 'has_queued'),
    has_queued boolean NOT NULL DEFAULT false   -- on_error has been 'queue'
);

CREATE TABLE replapply.table_options (
    stream text COLLATE "C",    -- empty for every stream
    relation regclass,
    options jsonb NOT NULL CHECK (NOT options ?| '{loaded_until,ignored_here}'),
    loaded_until pg_lsn,        -- the boundary of the last refresh
    ignored_here text[],        -- the ignore_columns that existed when it was set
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
    newest_commit_at timestamptz DEFAULT 'infinity',
    commit_lsn pg_lsn,
    partial_digest integer NOT NULL DEFAULT 0,
    current_digest integer NOT NULL DEFAULT 0,
    deleted_values text,
    current_xid xid NOT NULL DEFAULT '0',
    PRIMARY KEY (stream, partition)
);

-- Where 0.1's library looks for two indexes, so that it fails if it is still loaded.
CREATE TYPE replapply.stream_key AS ();
CREATE TYPE replapply.bookmark_key AS ();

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
    owned_slot text,            -- one that we made, and so drop
    timeline text,              -- see source/history.c
    was_standby boolean NOT NULL DEFAULT false,
    divergence text[],          -- an error's message and detail
    site text                   -- its name, if it writes multiwriter tables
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

-- A table's totals are the sum of its rows here.  Those of a stream as a whole
-- are under relation 0.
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
    delete_missing bigint NOT NULL,
    duplicates bigint NOT NULL DEFAULT 0,
    filtered bigint NOT NULL DEFAULT 0,
    unpositioned bigint NOT NULL DEFAULT 0,
    errors bigint NOT NULL DEFAULT 0,
    discarded bigint NOT NULL DEFAULT 0,
    loaded_rows bigint NOT NULL DEFAULT 0,
    since timestamptz           -- NULL if 0.1 made the row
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
    original json,
    committed_at timestamptz,
    lost_columns text[],
    winner text,
    loser text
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
    source_names json,          -- see queue/renamed_columns.c
    transaction text,
    committed_at timestamptz,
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
                  WHERE replapply.existing(role) = role), options, has_queued
        FROM replapply.stream$where$);
    PERFORM pg_extension_config_dump('replapply.table_options', lasting);
    PERFORM pg_extension_config_dump('replapply.bookmark', '');
    PERFORM pg_extension_config_dump('replapply.source_object', '');
    PERFORM pg_extension_config_dump('replapply.source', '');
    PERFORM pg_extension_config_dump('replapply.counter', $where$WHERE relation::pg_catalog.oid = 0 OR relation IN
        (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);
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

-- Loading tables in the background.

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

-- What keeps the extension's tables in step with everything else.

CREATE FUNCTION replapply.library_version() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_library_version';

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

CREATE FUNCTION replapply.forget_dropped_tables() RETURNS event_trigger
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

CREATE EVENT TRIGGER replapply_forget_dropped_tables ON sql_drop
EXECUTE FUNCTION replapply.forget_dropped_tables();
ALTER EVENT TRIGGER replapply_forget_dropped_tables ENABLE ALWAYS;

CREATE VIEW replapply.streams AS
SELECT name, owner, grantees, options FROM replapply.stream
UNION ALL
SELECT 'default', extowner::regrole, '{}', '{}' FROM pg_extension
WHERE extname = 'replapply'
  AND NOT EXISTS (SELECT FROM replapply.stream WHERE name = 'default');

-- Applying changes, and what a trigger calls.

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
                offsets bigint[] = NULL, lsns pg_lsn[] = NULL,
                after text = NULL$arguments$);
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

CREATE FUNCTION repl_change(
    OUT op text, OUT stream text, OUT source text, OUT "position" text,
    OUT transaction text, OUT committed_at timestamptz)
LANGUAGE c STABLE AS 'MODULE_PATHNAME';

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

-- Streams and options.  The library finds arguments by name; a new one goes
-- after all the others, and a new column at the end of its view.

-- What catalog/options.h declares, for the test that compares it with this file.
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
    owner regrole = NULL,
    inspect_interval interval = NULL, exclude_tables text[] = NULL,
    load_tables text = NULL, load_jobs bigint = NULL,
    defer_indexes boolean = NULL, schema_changes text = NULL,
    on_drop text = NULL, table_owner regrole = NULL,
    require_positions boolean = NULL)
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
    owner regrole = NULL,
    inspect_interval interval = NULL, exclude_tables text[] = NULL,
    load_tables text = NULL, load_jobs bigint = NULL,
    defer_indexes boolean = NULL, schema_changes text = NULL,
    on_drop text = NULL, table_owner regrole = NULL,
    require_positions boolean = NULL)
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
    accept_redelivery boolean = NULL,
    deleted_column text = NULL, history_table regclass = NULL)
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
         time_unit text, accept_redelivery boolean, inspect_interval interval,
         exclude_tables text[], load_tables text, load_jobs bigint,
         defer_indexes boolean, schema_changes text, on_drop text,
         table_owner text, require_positions boolean)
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
         accept_redelivery boolean, deleted_column text, history_table regclass)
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

CREATE PROCEDURE repl_load(stream text, tables regclass[] = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_start(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_stop(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_skip(stream text, whole_transaction boolean = false) RETURNS void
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

CREATE FUNCTION repl_compare_all(stream text)
RETURNS TABLE (relation regclass, source_rows bigint, local_rows bigint,
               differing bigint, in_flight bigint, error text)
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

-- Tables that several sites write.

CREATE FUNCTION repl_set_site(site text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_site() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_enable_multiwriter(
    target regclass, delta_columns text[] = NULL, merge jsonb = NULL,
    column_groups jsonb = NULL)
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
