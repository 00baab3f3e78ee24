-- Setting options: precedence, resetting, and checks.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text, n int, g int GENERATED ALWAYS AS (n) STORED);
SELECT FROM repl_create_stream('s');
SELECT FROM repl_create_stream('other');
CREATE FUNCTION handled(stream text, arguments text DEFAULT NULL) RETURNS bool
RETURN brief(apply(del('t', '{"id":1}'), stream, arguments)) = 'resolved=1';

-- The stream, then the table, then the table for that stream, then the call.
SELECT handled('s'), handled('other');
SELECT FROM repl_alter_stream('s', handle_collisions => true);
SELECT handled('s'), handled('other');
SELECT FROM repl_set_table('t', handle_collisions => false);
SELECT handled('s'), handled('other');
SELECT FROM repl_set_table('t', stream => 's', handle_collisions => true);
SELECT handled('s'), handled('other');
SELECT handled('s', 'handle_collisions => false'), handled('other', 'handle_collisions => true');

-- An omitted option stays; a reset one is inherited again.
SELECT FROM repl_set_table('t', stream => 's', insert_exists => 'skip');
SELECT FROM repl_alter_stream('s', noop_update => 'apply');
SELECT stream, relation, handle_collisions, insert_exists, noop_update FROM repl_tables WHERE stream = 's';
SELECT FROM repl_reset_table('t', stream => 's', options => '{handle_collisions}');
SELECT stream, relation, handle_collisions, insert_exists, noop_update FROM repl_tables WHERE stream = 's';
SELECT FROM repl_reset_table('t', options => '{handle_collisions}');
SELECT handled('s');
SELECT FROM repl_reset_stream('s', '{handle_collisions}');
SELECT handled('s'), noop_update FROM repl_streams WHERE stream = 's';

-- Options are transactional.
BEGIN;
SELECT FROM repl_set_table('t', delete_missing => 'skip');
SELECT handled('s');
ROLLBACK;
SELECT handled('s');

-- A wrong value gets the list of right ones.
SELECT run(format('SELECT repl_alter_stream(''s'', %s => ''wrong'')', option))
FROM unnest('{insert_exists,update_differs,update_missing,update_exists,delete_differs,delete_missing,noop_update,
              unknown_columns,on_truncate,log_conflicts,format,unknown_tables,fire_triggers,collisions_until}'::text[]) option;
SELECT run($$SELECT repl_alter_stream('s', schema_map => '["a"]')$$);
SELECT run($$SELECT repl_alter_stream('s', schema_map => '{"a":1}')$$);
SELECT run($$SELECT repl_set_table('t', update_exists => 'merge')$$);
SELECT run($$SELECT repl_set_table('t', source => 'a.b.c.d')$$);
SELECT run($$SELECT repl_reset_table('t', options => '{insert_exist}')$$);
SELECT run($$SELECT repl_reset_stream('s', '{delta_columns}')$$);

-- Columns must exist, and suit their rule.
SELECT run($$SELECT repl_set_table('t', key_columns => '{nope}')$$);
SELECT option, brief(run(format('SELECT repl_set_table(''t'', %s)', option)))
FROM unnest(ARRAY[$$compare_columns => '{nope}'$$, $$delta_columns => '{nope}'$$, $$local_columns => '{nope}'$$,
                  $$version_column => 'nope'$$, $$key_columns => '{NULL}'$$, $$key_columns => '{ctid}'$$]) option;
SELECT run($$SELECT repl_set_table('t', delta_columns => '{v}')$$);
SELECT run($$SELECT repl_set_table('t', delta_columns => '{id}')$$);
SELECT run($$SELECT repl_set_table('t', delta_columns => '{g}')$$);
SELECT run($$SELECT repl_set_table('t', delta_columns => '{n}', local_columns => '{n}')$$);
SELECT run($$SELECT repl_set_table('t', insert_exists => 'newest')$$);

-- Streams.
SELECT run($$SELECT repl_create_stream('s')$$);
SELECT run($$SELECT repl_create_stream('')$$);
SELECT run($$SELECT repl_create_stream(NULL)$$);
SELECT run($$SELECT repl_alter_stream('nowhere', handle_collisions => true)$$);
SELECT brief(run($$SELECT repl_set_table('t', stream => 'nowhere', handle_collisions => true)$$));
SELECT brief(run($$SELECT repl_drop_stream('nowhere')$$));
SELECT run($$SELECT repl_drop_stream('default')$$);
SELECT stream FROM repl_streams ORDER BY 1;

-- A stream's format yields to the call's.
SELECT FROM repl_alter_stream('s', format => 'wal2json');
SELECT brief(apply(ins('t', '{"id":1}'), 's')), apply(ins('t', '{"id":1}'), 's', $$format => 'native'$$);
\i sql/common/teardown.psql
