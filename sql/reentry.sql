-- What a trigger may do in the middle of a call: DDL, and our own functions.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, command text, n int CHECK (n > 0));
CREATE TABLE other (id int PRIMARY KEY, v text);
CREATE FUNCTION obey() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.command IS NOT NULL THEN
    EXECUTE NEW.command;
  END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER obey BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION obey();
SELECT FROM repl_create_stream('s', fire_triggers => 'all'), repl_create_stream('side') side;

CREATE FUNCTION running(command text, tab text DEFAULT 't') RETURNS text
RETURN ins(tab, json_build_object('id', 1, 'command', command)::text);

-- Runs the command between other changes, reports "outcome | positions", and undoes it all.
CREATE FUNCTION during(command text, before text DEFAULT '', after text DEFAULT ins('t', '{"id":2,"n":1}')) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  report := split_part(apply(txn('1', before || running(command) || after), 's'), E'\n', 1);
  report := concat_ws(' | ', report, (SELECT string_agg(stream || '@' || position, ' ' ORDER BY stream) FROM repl_positions));
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN report;
END $$;

-- The table being written: the server refuses what it would in an INSERT.
SELECT command, during(command) FROM unnest(ARRAY[
  'DROP TABLE t', 'TRUNCATE t', 'ALTER TABLE t ADD x int', 'ALTER TABLE t DROP n', 'CREATE INDEX ON t (n)', 'DROP INDEX t_pkey',
  'REINDEX TABLE t', 'CLUSTER t USING t_pkey', 'ALTER TABLE t RENAME TO u', 'ALTER TABLE t RENAME n TO m', 'DROP TRIGGER obey ON t',
  'CREATE TRIGGER again AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION obey()', 'ANALYZE t', 'GRANT SELECT ON t TO PUBLIC']) command;

-- Another table: free until the call has written it.
\set row 'ins(''other'', ''{"id":1,"v":"a"}'')'
SELECT command, during(command, after => :row), brief(during(command, before => :row))
FROM unnest(ARRAY['DROP TABLE other', 'TRUNCATE other', 'ALTER TABLE other DROP v', 'ALTER TABLE other ALTER id TYPE bigint']) command;
SELECT during('CREATE TABLE app.fresh (id int)', after => ins('fresh', '{"id":1}'));

-- A TRUNCATE closes the call's tables, but deferred checks still refer to their rows.
CREATE TABLE ranks (id int PRIMARY KEY, rank int UNIQUE DEFERRABLE);
INSERT INTO ranks VALUES (1, 1);
\set clash 'ins(''ranks'', ''{"id":2,"rank":1}'') || trunc_of(''other'')'
SELECT command, during(command, before => :clash)
FROM unnest(ARRAY['SELECT', 'DROP TABLE ranks', 'TRUNCATE ranks', 'DELETE FROM ranks WHERE id = 1']) command;
CREATE TABLE watched (id int);
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON watched INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION nothing();
SELECT command, during(command, before => ins('watched', '{"id":1}') || trunc_of('other'))
FROM unnest(ARRAY['SELECT', 'DROP TABLE watched', 'TRUNCATE watched', 'ALTER TABLE watched ALTER id TYPE text']) command;
SELECT during('SELECT', before => ins('watched', '{"id":1}') || trunc_of('watched'));

-- A nested call may use anything but the position that is being moved.
SELECT during(format('SELECT repl_apply(%L, %L)', changes, stream))
FROM (VALUES (:row, 's'), (txn('7', :row), 'side'), (txn('7', :row), 's')) v (changes, stream);
SELECT brief(during(format('SELECT repl_apply(%L)', ins('missing', '{"id":1}'))));
CREATE TABLE endless (id int);
CREATE FUNCTION recur() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM repl_insert('endless', '{"id":1}', 's'); RETURN NEW; END $$;
CREATE TRIGGER recur BEFORE INSERT ON endless FOR EACH ROW EXECUTE FUNCTION recur();
SELECT brief(apply(ins('endless', '{"id":1}'), 's'));

-- Options can change, but nothing that the call stands on can go.
SELECT command, during(command) FROM unnest(ARRAY[
  $$SELECT repl_alter_stream('s', handle_collisions => true)$$, $$SELECT repl_set_table('t', insert_exists => 'skip')$$,
  $$SELECT repl_drop_stream('side')$$, $$SELECT repl_drop_stream('s')$$, $$SELECT repl_set_position('s', '9')$$,
  $$SELECT repl_retry('s')$$, $$DROP EXTENSION replapply CASCADE$$]) command;
SELECT brief(apply(running('DROP EXTENSION replapply CASCADE'), 's'));

-- Nor can the queue change under a retry, which would apply a change twice, or one that was discarded.
SELECT FROM repl_alter_stream('s', on_error => 'queue');
SELECT apply(running('SELECT 1/0'), 's');
SELECT id FROM repl_failed \gset
SELECT FROM repl_edit_failed(:id, running(format('SELECT repl_discard(ARRAY[%s])', :id))::jsonb);
SELECT run($$SELECT message FROM repl_retry('s')$$);
SELECT FROM repl_edit_failed(:id, running(format('SELECT repl_edit_failed(%s, %L)', :id, :row))::jsonb);
SELECT run($$SELECT message FROM repl_retry('s')$$);
SELECT contents('t'), (SELECT count(*) FROM repl_failed);

-- What a transaction applied before it dropped a stream, or the extension, does not pass to the next of that name.
BEGIN;
SELECT apply(txn('5', :row), 'side');
SELECT FROM repl_drop_stream('side');
SELECT FROM repl_create_stream('side');
SELECT (SELECT count(*) FROM repl_positions), (SELECT count(*) FROM repl_stat_tables);
ROLLBACK;
BEGIN;
SELECT apply(txn('5', :row));
DROP EXTENSION replapply;
CREATE EXTENSION replapply SCHEMA public;
SELECT (SELECT count(*) FROM repl_positions), (SELECT count(*) FROM repl_stat_tables);
ROLLBACK;

-- A rollback to a savepoint takes back options, positions, counters, log and queue, and a dropped stream.
\set state 'SELECT (SELECT position FROM repl_positions), (SELECT sum(inserts) FROM repl_stat_tables), (SELECT count(*) FROM repl_conflicts), (SELECT count(*) FROM repl_failed), (SELECT count(*) FROM repl_tables)'
BEGIN;
SELECT apply(txn('1', :row), 's');
SAVEPOINT one;
SELECT FROM repl_set_table('other', stream => 's', insert_exists => 'skip');
SELECT apply(txn('2', :row) || txn('3', ins('t', '{"id":3,"n":0}')), 's');
:state;
SAVEPOINT two;
SELECT FROM repl_drop_stream('s');
ROLLBACK TO two;
:state;
ROLLBACK TO one;
COMMIT;
:state;
\i sql/common/teardown.psql
