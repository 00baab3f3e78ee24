-- A run over many tables is applied table by table, unless anything could tell.
\i sql/common/setup.psql
SELECT FROM repl_create_stream('feed', handle_collisions => true, on_truncate => 'apply');
SELECT FROM repl_create_stream('queue', on_error => 'queue', queue_unit => 'change');

-- It only claims to be stable, so it shows the order of the writes.
CREATE SEQUENCE turns;
CREATE FUNCTION turn() RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('turns'); END $$;
DO $$
BEGIN
  CREATE TABLE every (id int, v int, turn bigint DEFAULT turn());
  FOR n IN 1..20 LOOP
    EXECUTE format('CREATE TABLE t%s (PRIMARY KEY (id)) INHERITS (every)', n);
  END LOOP;
END $$;

-- Row 1 of each table, then the changes given, then row 2 of each table.
CREATE FUNCTION around(changes text) RETURNS text
RETURN (SELECT string_agg(ins('t' || n, '{"id":1}'), '') || changes || string_agg(ins('t' || n, '{"id":2}'), '')
        FROM generate_series(1, 20) n);
CREATE VIEW was AS
  SELECT CASE (SELECT turn FROM t1 WHERE id = 2) < (SELECT turn FROM t20 WHERE id = 1)
         WHEN true THEN 'by table' WHEN false THEN 'in order' END AS applied, count(*) AS rows FROM every;
-- A run that is grouped makes up for earlier ones that could not be.
CREATE PROCEDURE clear() LANGUAGE sql AS $$
  TRUNCATE every;
  SELECT apply(around(''), 'feed');
  TRUNCATE every;
$$;

SELECT apply(txn('1', around(upd('t5', NULL, '{"id":1,"v":7}') || del('t6', '{"id":1}'))), 'feed');
SELECT *, (SELECT v FROM t5 WHERE id = 1) FROM was;
SELECT sum(inserts) AS inserts, sum(updates) AS updates, sum(deletes) AS deletes FROM repl_stat_tables;

CALL clear();
SET replapply.shortcuts = off;
SELECT apply(around(''), 'feed');
TABLE was;
RESET replapply.shortcuts;

-- The conflict log is in the source's order.
CALL clear();
SELECT apply(around(ins('t9', '{"id":1,"v":1}') || ins('t2', '{"id":1,"v":1}')), 'feed');
SELECT relation FROM repl_conflicts ORDER BY id;
TABLE was;

-- The error is that of the first bad change, and only the bad ones are queued.
CALL clear();
SELECT apply(around(ins('t9', '{"id":"nine"}') || ins('t2', '{"id":"two"}')), 'feed');
CALL clear();
SELECT apply(around(ins('t9', '{"id":"nine"}') || ins('t2', '{"id":"two"}')), 'queue');
SELECT relation, count(*) FROM repl_failed WHERE blocked_by IS NULL GROUP BY id, relation ORDER BY id;
SELECT FROM repl_drop_stream('queue');

-- Two names for one table.
CALL clear();
SELECT apply(around(upd('app.t3', NULL, '{"id":1,"v":1}') || upd('t3', NULL, '{"id":1,"v":2}')), 'feed');
SELECT *, (SELECT v FROM t3 WHERE id = 1) FROM was;

-- A partition, and its parent.
CREATE TABLE parent (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parent DEFAULT;
CALL clear();
SELECT apply(around(ins('parent', '{"id":1}') || upd('part', NULL, '{"id":1,"v":1}') || upd('parent', NULL, '{"id":1,"v":2}')), 'feed');
SELECT *, (SELECT v FROM part) FROM was;

-- A truncate.
CALL clear();
SELECT apply(around(trunc_of('t4')), 'feed');
TABLE was;

-- A trigger and a volatile default run once, and see just the earlier changes.
CREATE TABLE watching (id int, seen bigint, calls serial);
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.seen := count(*) FROM every;
  RETURN NEW;
END $$;
CREATE TRIGGER look BEFORE INSERT ON watching FOR EACH ROW EXECUTE FUNCTION look();
ALTER TABLE watching ENABLE ALWAYS TRIGGER look;
CALL clear();
SELECT apply(around(ins('watching', '{"id":1}')), 'feed');
CALL clear();
SELECT apply(around(ins('watching', '{"id":2,"calls":0}')), 'feed');
SELECT * FROM was, watching ORDER BY id;
\i sql/common/teardown.psql
