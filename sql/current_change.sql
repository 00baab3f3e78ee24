\i sql/common/setup.psql
\i sql/common/pgoutput.psql
-- repl_change() in column_map, filter and triggers.
CREATE TABLE item (id int PRIMARY KEY, name text, changed_by text, changed_at timestamptz);
CREATE TABLE seen (n serial, fired text, change text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO seen (fired, change) VALUES (TG_NAME, repl_change());
  RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION notes() RETURNS SETOF text LANGUAGE sql AS $$
  WITH gone AS (DELETE FROM seen RETURNING *) SELECT fired || ': ' || coalesce(change, 'NULL') FROM gone ORDER BY n
$$;
CREATE TRIGGER on_row AFTER INSERT OR UPDATE OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON item EXECUTE FUNCTION note();
ALTER TABLE item ENABLE ALWAYS TRIGGER on_row, ENABLE ALWAYS TRIGGER on_truncate;

-- Outside of apply there is no change.
SELECT repl_change() IS NULL;
INSERT INTO item VALUES (0);
SELECT notes();

-- Each format gives what it has.
SELECT count(repl_create_stream(name)) FROM unnest('{native,pg,w1,w2,td,dbz,gg}'::text[]) name;
SELECT apply(ins('item', '{"id": 1}'));
SELECT apply('{"position": 7, "transaction": "t-1", "committed_at": "2024-03-04 05:06:07+01", "changes": [
  {"op": "update", "table": "app.item", "new": {"id": 1, "name": "a"}},
  {"op": "delete", "table": "item", "old": {"id": 1}}, {"op": "truncate", "table": "item"}]}'::text, 'native');
SELECT apply(m_txn('0/100', m_relation(1, 'item', 'd', '*id int'), m_insert(1, '{2}')), 'pg');
SELECT apply('{"xid": 701, "nextlsn": "0/200", "timestamp": "2024-03-04 05:06:07+00", "change": [{"kind": "insert",
  "schema": "app", "table": "item", "columnnames": ["id"], "columnvalues": [3]}]}'::text, 'w1');
SELECT apply('{"action": "B", "xid": 702, "timestamp": "2024-03-04 05:06:07+00", "lsn": "0/2F8", "nextlsn": "0/300"}
{"action": "I", "xid": 702, "schema": "app", "table": "item", "columns": [{"name": "id", "value": 4}]}
{"action": "C", "xid": 702, "lsn": "0/2F8", "nextlsn": "0/300"}'::text, 'w2');
SELECT apply(E'BEGIN 703\ntable app.item: INSERT: id[integer]:5\nCOMMIT 703 (at 2024-03-04 05:06:07+00)'::text, 'td');
SELECT apply('{"op": "c", "after": {"id": 6}, "source": {"ts_ms": 1709528767000, "txId": 704, "schema": "app", "table": "item"}}'::text, 'dbz');
SELECT apply('{"table": "APP.ITEM", "op_type": "I", "xid": "7.5.705", "pos": "00000000020000001444", "after": {"ID": 7}}'::text, 'gg');
SELECT notes();

-- A commit time is not guessed.
SELECT apply('{"op": "insert", "table": "item", "committed_at": "2024-03-04 05:06:07", "new": {"id": 8}}'::text);
SELECT apply('{"op": "insert", "table": "item", "committed_at": 5, "new": {"id": 8}}'::text);

-- A deferred trigger, and one fired by a retry, see the change that they are for.
DROP TRIGGER on_row ON item;
CREATE CONSTRAINT TRIGGER late AFTER INSERT OR DELETE ON item INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE item ENABLE ALWAYS TRIGGER late, ADD CONSTRAINT small CHECK (id < 100);
SELECT repl_alter_stream('native', on_error => 'queue');
SELECT apply(txn('8', ins('item', '{"id": 9}') || del('item', '{"id": 9}')) ||
             '{"position": 9, "transaction": 12, "committed_at": "2024-03-05T00:00:00Z", "op": "insert", "table": "item", "new": {"id": 100}}', 'native');
ALTER TABLE item DROP CONSTRAINT small;
SELECT outcome FROM repl_retry('native');
SELECT notes();
DROP TRIGGER late ON item;
DROP TRIGGER on_truncate ON item;
TRUNCATE item;

-- A mapped column is written by every change, and is neither a difference nor a reason to write.
CREATE FUNCTION at(day int, record text) RETURNS text
RETURN format('{"committed_at": "2024-03-%sT00:00:00Z", %s', day, substr(record, 2));
SELECT repl_set_table('item', column_map => '{"changed_by": "(repl_change()).op", "changed_at": "(repl_change()).committed_at"}');
SELECT apply(at(11, ins('item', '{"id": 1, "name": "a"}')) || at(12, ins('item', '{"id": 2, "name": "a"}')) ||
             at(13, upd('item', '{"id": 2, "name": "a"}', '{"id": 2, "name": "b"}'))), contents('item');
SELECT trial('item', '', at(14, upd('item', '{"id": 2, "name": "b"}', '{"id": 2, "name": "c"}')));
SELECT trial('item', '', at(14, del('item', '{"id": 2, "name": "b"}')));
SELECT trial('item', '', at(14, upd('item', '{"id": 2, "name": "b"}', '{"id": 2, "name": "b"}')));
SELECT run($$SELECT repl_set_table('item', column_map => '{"id": "(repl_change()).position::int"}')$$);

-- A filter can go by it.
SELECT trial('item', $$filter => '(repl_change()).op <> ''delete'''$$, del('item', '{"id": 1}') || ins('item', '{"id": 3}'));
\i sql/common/teardown.psql
