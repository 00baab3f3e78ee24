-- The less direct ways to a table give no more rights than repl_apply does.
\i sql/common/setup.psql
\i sql/common/queue.psql
CREATE ROLE regress_owner;
CREATE ROLE regress_applier;
CREATE ROLE regress_keeper;
SELECT FROM repl_create_stream('s', fire_triggers => 'all', owner => 'regress_keeper'), repl_grant('s', 'regress_applier');
CREATE TABLE t (id int PRIMARY KEY, secret text, n int CHECK (n < 100));
INSERT INTO t VALUES (1, 'hidden', 50);
ALTER TABLE t OWNER TO regress_owner;
CREATE FUNCTION applier(query text) RETURNS text LANGUAGE sql SET role = regress_applier AS 'SELECT run(query)';
CREATE FUNCTION sends(changes text) RETURNS text LANGUAGE sql SET role = regress_applier AS $$ SELECT apply(changes, 's') $$;

-- A role with no grant on a stream can do nothing with it, and sees nothing of it.
SELECT apply(txn('1', ins('t', '{"id":2}')), 's');
CREATE ROLE regress_stranger;
GRANT ALL ON t TO regress_stranger;
SET ROLE regress_stranger;
SELECT call, brief(run('SELECT count(*) FROM ' || call)) FROM unnest(ARRAY[
  $$repl_explain(ins('t', '{"id":3}'), 's')$$, $$repl_update('t', NULL, '{"id":1}', 's')$$, $$repl_delete('t', '{"id":1}', 's')$$,
  $$repl_refresh('t', 't', stream => 's')$$, $$repl_compare('t', 't', stream => 's')$$, $$repl_retry('s')$$, $$repl_check('s')$$,
  'repl_streams', 'repl_tables', 'repl_positions', 'repl_stat_streams', 'repl_stat_tables',
  'replapply.stream', 'replapply.bookmarks()', $$replapply.options_in_effect('s', 0)$$]) call;
RESET ROLE;

-- An owner cannot hand a stream on, and nobody aims a record at our tables by renaming.
SET ROLE regress_keeper;
SELECT run($$SELECT repl_alter_stream('s', owner => 'regress_owner')$$);
RESET ROLE;
SELECT FROM repl_alter_stream('s', schema_map => '{"ours": "replapply", "theirs": "pg_catalog"}');
SELECT brief(apply(del('ours.stream', '{"name":"s"}'), 's')), brief(apply(del('theirs.pg_authid', '{"oid":1}'), 's')),
       brief(run($$SELECT counts(repl_delete('replapply.stream', '{"name":"s"}'))$$)),
       brief(run($$SELECT repl_refresh('replapply.stream', query => 'SELECT WHERE false', allow_empty => true)$$)),
       (SELECT count(*) FROM repl_streams WHERE stream = 's');

-- A load by a role that may only insert meets a row: with and without shortcuts, it learns nothing of it.
GRANT INSERT ON t TO regress_applier;
CREATE FUNCTION load() RETURNS text
RETURN (SELECT string_agg(ins('t', format('{"id":%s}', id)), '') FROM generate_series(-500, 1) id);
SELECT sends(load());
SET replapply.shortcuts = off;
SELECT sends(load());
RESET replapply.shortcuts;
SELECT applier($$SELECT to_json(e) FROM repl_explain(ins('t', '{"id":1}'), 's') e$$);
SELECT FROM repl_set_table('t', insert_exists => 'skip');
SELECT brief(sends(load())), applier('SELECT count(*) FROM repl_conflicts');
SELECT FROM repl_set_table('t', insert_exists => 'newest', version_column => 'n');
SELECT brief(sends(ins('t', '{"id":1,"n":1}')));
SELECT FROM repl_reset_table('t');
SELECT brief(applier($$SELECT repl_refresh('t', query => 'SELECT 1 AS id', stream => 's', dry_run => true)$$));

-- One that may read only some columns sees no other in an error, an explanation or the queue.
GRANT SELECT (id, n), UPDATE (id, n) ON t TO regress_applier;
SELECT sends(upd('t', '{"id":1,"n":1}', '{"id":1,"n":2}'));
SELECT sends(upd('t', NULL, '{"id":1,"n":100}'));
SELECT brief(sends(upd('t', '{"id":1,"secret":"a guess"}', '{"id":1,"n":2}')));
SELECT applier($$SELECT to_json(e) FROM repl_explain(upd('t', NULL, '{"id":1,"n":2}'), 's') e$$);
SELECT FROM repl_alter_stream('s', on_error => 'queue');
SELECT sends(upd('t', NULL, '{"id":1,"n":100}'));
SELECT retry('s'), applier($$SELECT f::text ~ 'hidden' FROM repl_failed f$$);
SELECT repl_discard(ARRAY[nth(1)]);

-- Row security keeps a role from others' queued changes, whatever it is granted.
SELECT apply(ins('t', '{"id":"hidden"}'), 's');
GRANT ALL ON t TO regress_applier;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SELECT applier('SELECT count(*) FROM repl_failed'), applier($$SELECT message FROM repl_retry('s')$$);
SELECT brief(applier(format('SELECT repl_edit_failed(%s, %L)', nth(1), ins('t', '{"id":3}'))));
SELECT brief(applier($$SELECT count(*) FROM repl_compare('t', query => 'SELECT 1 AS id', stream => 's')$$)),
       brief(applier($$SELECT repl_refresh('t', query => 'SELECT 1 AS id', stream => 's')$$));
ALTER TABLE t DISABLE ROW LEVEL SECURITY;

-- An editor becomes the sender, and does not borrow the rights of the superuser who sent or retries.
CREATE TABLE closed (id int PRIMARY KEY);
SELECT applier(format('SELECT repl_edit_failed(%s, %L)', nth(1), ins('closed', '{"id":3}')));
SELECT brief(retry('s')), contents('closed');
SELECT applier(format('SELECT repl_edit_failed(%s, %L)', nth(1), ins('t', '{"id":3}')));
SELECT FROM repl_revoke('s', 'regress_applier');
SELECT brief(retry('s'));
SELECT FROM repl_grant('s', 'regress_applier');
SELECT retry('s');
SELECT FROM repl_alter_stream('s', on_error => 'stop');

-- A view gives what it gives in SQL: no row that it hides, and nothing if it checks its invoker.
CREATE VIEW few AS SELECT id FROM closed WHERE id < 10 WITH CHECK OPTION;
CREATE VIEW invoked WITH (security_invoker) AS TABLE closed;
GRANT ALL ON few, invoked TO regress_applier;
INSERT INTO closed VALUES (10);
SELECT brief(sends(change)) FROM unnest(ARRAY[
  ins('few', '{"id":1}'), ins('few', '{"id":11}'), del('few', '{"id":10}'), trunc_of('few'), ins('invoked', '{"id":2}'), trunc_of('invoked')]) change;
SELECT contents('closed');

-- A foreign table needs its privileges before its wrapper is asked.
CREATE FOREIGN DATA WRAPPER regress_wrapper;
CREATE SERVER regress_server FOREIGN DATA WRAPPER regress_wrapper;
CREATE FOREIGN TABLE far (id int) SERVER regress_server;
SELECT brief(sends(change)) FROM unnest(ARRAY[ins('far', '{"id":1}'), del('far', '{"id":1}'), trunc_of('far')]) change;
DROP FOREIGN DATA WRAPPER regress_wrapper CASCADE;

-- An owner's column_map and filter read only what the owner may, though a superuser applies.
CREATE FUNCTION peek() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM app.closed';
SET ROLE regress_owner;
SELECT FROM repl_set_table('t', column_map => '{"n": "peek()"}');
RESET ROLE;
SELECT brief(apply(ins('t', '{"id":4}'), 's')), brief(run($$SELECT repl_refresh('t', query => 'SELECT 4 AS id', stream => 's')$$));
SET ROLE regress_owner;
SELECT FROM repl_reset_table('t');
SELECT FROM repl_set_table('t', filter => 'id < peek()');
RESET ROLE;
SELECT brief(apply(ins('t', '{"id":4}'), 's')), brief(run($$SELECT count(*) FROM repl_compare('t', 't')$$));
SELECT FROM repl_reset_table('t');

-- A refresh's query and order_by are the caller's: not the owner's, and not ours.
SELECT brief(applier(format($$SELECT repl_refresh('t', stream => 's', %s)$$, arguments))) FROM unnest(ARRAY[
  $$source => 'closed'$$, $$query => 'TABLE closed'$$, $$query => 'SELECT 1 AS id FROM replapply.stream'$$,
  $$query => 'SELECT 1 AS id', order_by => 'peek()'$$]) arguments;
SELECT FROM repl_refresh('t', query => $$SELECT 1 AS id, (current_user = session_user)::text AS secret$$);
SELECT contents('t');

SELECT FROM repl_drop_stream('s');
\i sql/common/teardown.psql
DROP ROLE regress_owner, regress_applier, regress_keeper, regress_stranger;
