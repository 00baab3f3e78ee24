-- Triggers whose WHEN clause calls repl_in_conflict().
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int, v text);
INSERT INTO t VALUES (1, 30, 'mine'), (2, 2, 'two');
SELECT ins('t', '{"id":1,"n":20,"v":"new"}') AS insert_exists,
       upd('t', '{"id":1,"n":10,"v":"was"}', '{"id":1,"n":20,"v":"new"}') AS update_differs,
       upd('t', '{"id":3,"n":10}', '{"id":3,"n":20,"v":"new"}') AS update_missing,
       upd('t', '{"id":1,"n":30}', '{"id":2,"n":20,"v":"new"}') AS update_exists,
       del('t', '{"id":1,"n":10}') AS delete_differs,
       del('t', '{"id":3}') AS delete_missing \gset
SELECT ARRAY[:'insert_exists', :'update_differs', :'update_missing', :'update_exists', :'delete_differs', :'delete_missing'] AS each \gset

CREATE FUNCTION settle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  CASE current_setting('regress.answer')
    WHEN 'null' THEN RETURN NULL;
    WHEN 'default' THEN PERFORM repl_use_default();
    WHEN 'error' THEN RAISE SQLSTATE 'U0001';
    ELSE RAISE NOTICE '% % OLD=% NEW=% source: % to %', (repl_conflict()).conflict, TG_OP, OLD, NEW,
                      repl_source_old(NULL::t), repl_source_new(NULL::t);
  END CASE;
  IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
  NEW.v := 'settled';
  RETURN NEW;
END $$;
CREATE TRIGGER settle BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION settle();

-- A returned row is written.  delete_missing needs no write, so it has no trigger.
SET regress.answer = 'row';
SELECT trial('t', '', change) FROM unnest(:'each'::text[]) change;
-- NULL skips the change, whatever the options say.
SET regress.answer = 'null';
SELECT trial('t', 'handle_collisions => true', change) FROM unnest(:'each'::text[]) change;
-- repl_use_default() leaves it to the options, and drops the trigger's edits.
SET regress.answer = 'default';
SELECT trials('t', 'update_differs', '{error,overwrite}', :'update_differs');
-- An error stops the call.
SET regress.answer = 'error';
SELECT trial('t', '', :'update_differs');
-- It is not fired by changes without a conflict, by local writes, or when disabled.
SELECT trial('t', '', ins('t', '{"id":3}') || upd('t', NULL, '{"id":3,"n":1}') || del('t', '{"id":3}'));
UPDATE t SET n = n;
ALTER TABLE t DISABLE TRIGGER settle;
SELECT trial('t', '', :'update_differs');
ALTER TABLE t ENABLE ALWAYS TRIGGER settle;

-- NEW has the deltas added, NULL drops them, and a delta alone is not its business.
SET regress.answer = 'row';
SELECT trial('t', $$delta_columns => '{n}'$$, :'update_differs');
SELECT trial('t', $$delta_columns => '{n}'$$, upd('t', '{"id":1,"n":10}', '{"id":1,"n":20}'));
SET regress.answer = 'null';
SELECT trial('t', $$delta_columns => '{n}'$$, :'update_differs');
-- It fires once where ordinary triggers fire too.
SET regress.answer = 'row';
SELECT FROM repl_create_stream('s', fire_triggers => 'all');
BEGIN;
SELECT apply(:'update_differs'::text, 's');
ROLLBACK;
DROP TRIGGER settle ON t;

-- One for a single conflict, with a further condition.  Its own writes are no conflict.
CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '%', repl_conflict();
  UPDATE t SET n = n + 1 WHERE id = 2;
  NEW.n := OLD.n + (repl_source_new(NEW)).n - (repl_source_old(NEW)).n;
  RETURN NEW;
END $$;
CREATE TRIGGER add_up BEFORE UPDATE ON t FOR EACH ROW WHEN (repl_in_conflict('update_differs') AND NEW.n > 0) EXECUTE FUNCTION add_up();
SELECT trial('t', '', :'insert_exists');
SELECT trial('t', '', upd('t', '{"id":1,"n":10}', '{"id":1,"n":0}'));
SELECT trial('t', '', :'update_differs');
BEGIN;
SELECT apply('{"action":"B","lsn":"0/100","nextlsn":"0/108","timestamp":"2024-03-04 05:06:07+00"}
{"action":"U","table":"t","columns":[{"name":"id","value":1},{"name":"n","value":20}],"identity":[{"name":"id","value":1},{"name":"n","value":10}]}
{"action":"C","lsn":"0/100","nextlsn":"0/108"}'::text, 's');
SELECT contents('t');
ROLLBACK;
DROP TRIGGER add_up ON t;

-- Only BEFORE ROW triggers qualify.
CREATE TRIGGER late AFTER UPDATE ON t FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION settle();
ALTER TABLE t ENABLE ALWAYS TRIGGER late;
SELECT trials('t', 'update_differs', '{error,overwrite}', :'update_differs');

-- On a partitioned table, it sees the partition's row.
CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
CREATE TABLE part (n int, id int NOT NULL);
ALTER TABLE parted ATTACH PARTITION part DEFAULT;
INSERT INTO parted VALUES (1, 30);
CREATE TRIGGER add_up BEFORE UPDATE ON parted FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION add_up();
SELECT trial('parted', '', upd('parted', '{"id":1,"n":10}', '{"id":1,"n":20}'));

-- Outside a conflict.
SELECT repl_in_conflict(), repl_in_conflict('update_differs');
SELECT run($$SELECT repl_in_conflict('update_differ')$$);
SELECT run('SELECT repl_use_default()');
SELECT run('SELECT repl_source_old(NULL::t)');
SELECT run('SELECT repl_conflict()');
\i sql/common/teardown.psql
