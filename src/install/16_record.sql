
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
