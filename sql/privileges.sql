-- Who may apply, configure and read.
\i sql/common/setup.psql
CREATE ROLE regress_owner;
CREATE ROLE regress_applier;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE TABLE t (id int PRIMARY KEY, secret text);
INSERT INTO t VALUES (1, 'hidden');
ALTER TABLE t OWNER TO regress_owner;
SELECT FROM repl_create_stream('s');
SELECT FROM repl_create_stream('all', fire_triggers => 'all');
CREATE FUNCTION as_role(role text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  outcome text;
BEGIN
  PERFORM set_config('role', role, true);
  outcome := run(query);
  RESET ROLE;
  RETURN outcome;
END $$;
CREATE FUNCTION applier(changes text, stream text DEFAULT 'all') RETURNS text
RETURN as_role('regress_applier', format('SELECT apply(%L::text, %L)', changes, stream));

-- A new role has no rights.
SELECT call, brief(as_role('regress_applier', 'SELECT ' || call)) FROM unnest(ARRAY[
  $$repl_create_stream('mine')$$, $$repl_alter_stream('s', handle_collisions => true)$$, $$repl_reset_stream('s', '{format}')$$,
  $$repl_drop_stream('s')$$, $$repl_set_position('s', '1')$$, $$repl_grant('s', 'regress_applier')$$, $$repl_revoke('s', 'regress_owner')$$,
  $$repl_set_table('t', handle_collisions => true)$$, $$repl_reset_table('t', options => '{source}')$$,
  $$repl_insert('t', '{"id":2}')$$, $$repl_apply('{"position":1,"changes":[]}')$$]) call;
SELECT count(*) FROM pg_class WHERE relnamespace = 'replapply'::regnamespace AND relkind = 'r'
  AND has_table_privilege('regress_applier', oid, 'INSERT, UPDATE, DELETE, TRUNCATE');

-- Applying needs the stream, and the privileges that the same SQL would.
SELECT applier(ins('t', '{"id":2}'));
SELECT FROM repl_grant('all', 'regress_applier');
SELECT FROM repl_grant('s', 'regress_applier');
SELECT applier(ins('t', '{"id":2}'));
GRANT INSERT ON t TO regress_applier;
SELECT applier(ins('t', '{"id":2}'));
SELECT brief(applier(change)) FROM unnest(ARRAY[upd('t', NULL, '{"id":2,"secret":"a"}'), del('t', '{"id":2}'), trunc_of('t')]) change;
-- An error shows no row to a role that may not read it, and an overwrite is an update.
SELECT applier(ins('t', '{"id":1}'));
SELECT FROM repl_set_table('t', insert_exists => 'overwrite');
SELECT brief(applier(ins('t', '{"id":1,"secret":"a"}')));
-- Finding a row is reading it.
GRANT UPDATE, DELETE ON t TO regress_applier;
SELECT brief(applier(upd('t', NULL, '{"id":2,"secret":"a"}'))), brief(applier(del('t', '{"id":2}')));
GRANT SELECT ON t TO regress_applier;
SELECT applier(ins('t', '{"id":2,"secret":"a"}') || del('t', '{"id":2}'));
-- Privileges on columns will do.
REVOKE INSERT ON t FROM regress_applier;
GRANT INSERT (id) ON t TO regress_applier;
SELECT applier(ins('t', '{"id":3}')), brief(applier(ins('t', '{"id":4,"secret":"a"}')));
-- The schema counts too.
CREATE SCHEMA regress_closed CREATE TABLE t (id int) GRANT ALL ON t TO regress_applier;
SELECT brief(applier(ins('regress_closed.t', '{"id":1}')));
DROP TABLE regress_closed.t;
DROP SCHEMA regress_closed;

-- Silencing triggers needs the right to set session_replication_role.
SELECT applier(del('t', '{"id":3}'), 's');
GRANT SET ON PARAMETER session_replication_role TO regress_applier;
SELECT applier(del('t', '{"id":3}'), 's');

-- Row security is not bypassed.
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SELECT applier(ins('t', '{"id":5}'));
-- Nor by the log, whose rows only a reader of the whole table sees.
\set readable 'SELECT count(*) FROM repl_conflicts WHERE local_row IS NOT NULL'
SELECT as_role('regress_applier', :'readable'), as_role('regress_owner', :'readable');
ALTER TABLE t DISABLE ROW LEVEL SECURITY;
SELECT as_role('regress_applier', :'readable'), as_role('regress_monitor', :'readable');
-- pg_monitor reads the counters.
SELECT as_role('regress_monitor', $$SELECT insert_exists FROM repl_stat_tables WHERE stream = 'all'$$),
       as_role('regress_monitor', $$SELECT count(*) FROM repl_stat_streams$$);
-- A stranger purges nothing.
SELECT brief(as_role('regress_monitor', $$SELECT repl_purge('0')$$));
SELECT count(*) FROM repl_conflicts;

-- The table's owner sets its options, but source needs the stream's owner too.
SELECT as_role('regress_owner', $$SELECT repl_set_table('t', stream => 's', delete_missing => 'skip')$$);
SELECT as_role('regress_owner', $$SELECT repl_set_table('t', stream => 's', source => 'erp.salaries')$$);
SELECT brief(as_role('regress_owner', $$SELECT repl_set_table('t', source => 'erp.salaries')$$));
-- A grant is to apply, not to manage, and can be taken back.
SELECT as_role('regress_applier', $$SELECT repl_alter_stream('s', handle_collisions => true)$$);
SELECT FROM repl_revoke('s', 'regress_applier');
SELECT brief(applier(del('t', '{"id":1}'), 's'));
-- A stream can be given to an owner, who manages it.
SELECT FROM repl_alter_stream('s', owner => 'regress_owner');
SELECT as_role('regress_owner', 'SELECT ' || call) FROM unnest(ARRAY[
  $$repl_set_table('t', stream => 's', source => 'erp.salaries')$$, $$repl_grant('s', 'regress_applier')$$,
  $$repl_set_position('s', '1')$$, $$repl_drop_stream('s')$$]) call;

SELECT FROM repl_drop_stream('all');
DROP OWNED BY regress_owner, regress_applier;
DROP ROLE regress_owner, regress_applier, regress_monitor;
\i sql/common/teardown.psql
