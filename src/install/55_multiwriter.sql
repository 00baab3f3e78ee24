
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
