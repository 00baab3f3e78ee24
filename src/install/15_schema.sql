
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
