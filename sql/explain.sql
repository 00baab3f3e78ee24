-- repl_explain runs the real path, and leaves everything as it was.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 100));
INSERT INTO t VALUES (1, 30);
SELECT FROM repl_create_stream('s', unknown_tables => 'skip'), repl_set_table('t', delta_columns => '{n}');
SELECT apply(txn('1', ins('t', '{"id":9}')), 's');
SELECT * FROM repl_explain(txn('1', ins('t', '{"id":9}')) || txn('2',
    upd('t', '{"id":1,"n":10}', '{"id":1,"n":20}') || ins('t', '{"id":2,"n":2}') || upd('t', '{"id":2,"n":2}', '{"n":2}') ||
    ins('t', '{"id":2}') || ins('t', '{"id":3,"n":300}') || ins('other', '{"id":1}') || del('t', '{"id":2}')), 's');
SELECT contents('t'), logged('t'), position FROM repl_positions WHERE stream = 's';
SELECT inserts, updates FROM repl_stat_tables WHERE stream = 's';
SELECT conflict, resolution FROM repl_explain(ins('t', '{"id":1,"n":5}'), handle_collisions => true);

-- A conflict trigger can be tried before it is committed.
BEGIN;
CREATE FUNCTION double() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := 2 * NEW.n; RETURN NEW; END';
CREATE TRIGGER double BEFORE UPDATE ON t FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION double();
SELECT conflict, resolution, result_row FROM repl_explain(ins('t', '{"id":1,"n":5}'));
ROLLBACK;

-- It shows rows only to those who may read them.
CREATE ROLE regress_writer;
SELECT FROM repl_alter_stream('s', fire_triggers => 'all'), repl_grant('s', 'regress_writer');
GRANT INSERT ON t TO regress_writer;
SET SESSION AUTHORIZATION regress_writer;
SELECT n, result_row, error FROM repl_explain(ins('t', '{"id":5}') || ins('t', '{"id":1}'), 's');
\i sql/common/teardown.psql
DROP ROLE regress_writer;
