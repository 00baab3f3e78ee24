-- Ordinary triggers and foreign keys, under fire_triggers.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT FROM repl_create_stream('replica');
SELECT FROM repl_create_stream('all', fire_triggers => 'all', on_truncate => 'apply');
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '%: % %', TG_NAME, TG_WHEN, TG_OP;
  RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER ordinary BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER replica AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER always AFTER TRUNCATE ON t EXECUTE FUNCTION announce();
ALTER TABLE t ENABLE REPLICA TRIGGER replica, ENABLE ALWAYS TRIGGER always;
SELECT ins('t', '{"id":1}') || upd('t', NULL, '{"id":1,"v":"a"}') || del('t', '{"id":1}') || trunc_of('t') AS changes \gset

SELECT apply(:'changes'::text, 'replica');
SELECT apply(:'changes'::text, 'all');
-- The caller's own role is back afterwards, after an error too.
BEGIN;
SELECT brief(apply(ins('t', '{"id":1}') || del('t', '{"id":2}'), 'replica')), apply(ins('t', '{"id":1}'), 'replica');
SHOW session_replication_role;
ROLLBACK;
DROP TABLE t;

-- A BEFORE trigger can change a row or drop it; WHEN is honoured.
-- As in a subscription, an update counts as one of every column.
CREATE TABLE t (id int PRIMARY KEY, v text, w text);
CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.v := upper(NEW.v);
  RETURN CASE WHEN NEW.v <> 'DROP' THEN NEW END;
END $$;
CREATE TRIGGER edit BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION edit();
CREATE TRIGGER of_w AFTER UPDATE OF w ON t FOR EACH ROW WHEN (NEW.w <> 'quiet') EXECUTE FUNCTION announce();
SELECT apply(ins('t', '{"id":1,"v":"a"}') || ins('t', '{"id":2,"v":"drop"}') || upd('t', NULL, '{"id":1,"w":"loud"}') ||
             upd('t', NULL, '{"id":1,"v":"b"}') || upd('t', NULL, '{"id":1,"w":"quiet"}'), 'all');
SELECT contents('t');
-- A key update onto a taken key is never left half done.
BEGIN;
INSERT INTO t VALUES (5, 'five');
SELECT apply(upd('t', '{"id":5}', '{"id":1,"v":"drop"}'), 'all', 'handle_collisions => true');
SELECT contents('t');
ROLLBACK;

-- Foreign keys are checked, and cascade, only under all.
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE);
SELECT brief(apply(ins('child', '{"id":1,"parent":9}'), 'all')), apply(ins('child', '{"id":1,"parent":9}'), 'replica');
INSERT INTO t VALUES (2, 'b');
INSERT INTO child VALUES (2, 1), (3, 2);
SELECT apply(del('t', '{"id":1}'), 'replica'), apply(del('t', '{"id":2}'), 'all');
SELECT contents('child');

-- A deferred foreign key lets a child come first within its source transaction.
ALTER TABLE child ALTER CONSTRAINT child_parent_fkey DEFERRABLE INITIALLY DEFERRED;
SELECT apply(txn('1', ins('child', '{"id":4,"parent":4}') || ins('t', '{"id":4,"v":"d"}')), 'all');
SELECT apply(txn('2', ins('child', '{"id":5,"parent":5}')), 'all');
SELECT contents('child');

-- A deferred trigger fires once, and sees the whole source transaction.
CREATE TABLE late (id int);
CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE 'row % sees %', NEW.id, (SELECT count(*) FROM late);
  RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER count_rows AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION count_rows();
SELECT apply(txn('3', ins('late', '{"id":1}') || ins('late', '{"id":2}')), 'all');
SELECT apply(ins('late', '{"id":3}'), 'replica');

-- A trigger can call repl_apply, and later changes see what it wrote.
CREATE TABLE original (id int PRIMARY KEY);
CREATE TABLE copy (id int PRIMARY KEY);
CREATE FUNCTION forward() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM repl_insert('copy', to_jsonb(NEW), stream => 'all');
  RETURN NULL;
END $$;
CREATE TRIGGER forward AFTER INSERT ON original FOR EACH ROW EXECUTE FUNCTION forward();
SELECT apply(ins('copy', '{"id":0}') || ins('original', '{"id":1}') || ins('original', '{"id":2}') || del('copy', '{"id":1}'), 'all');
SELECT contents('copy'), inserts, deletes FROM repl_stat_tables WHERE relation = 'copy'::regclass;
\i sql/common/teardown.psql
