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
