-- repl_insert, repl_update and repl_delete.
\i sql/common/setup.psql
CREATE TABLE "My t" (id int PRIMARY KEY, v text);
SELECT counts(repl_insert('"My t"', '{"id":1,"v":"a"}'));
SELECT counts(repl_update('"My t"', '{"id":1,"v":"a"}', '{"id":1,"v":"b"}'));
SELECT counts(repl_update(target => '"My t"', old_row => NULL, new_row => '{"id":1,"v":"c"}'));
SELECT contents('"My t"');

-- Conflicts are errors, unless handled.
SELECT brief(run($$SELECT repl_insert('"My t"', '{"id":1,"v":"d"}')$$));
SELECT brief(run($$SELECT repl_update('"My t"', '{"id":2}', '{"id":2,"v":"e"}')$$));
SELECT brief(run($$SELECT repl_delete('"My t"', '{"id":3}')$$));
SELECT counts(repl_insert('"My t"', '{"id":1,"v":"d"}', handle_collisions => true));
SELECT counts(repl_update('"My t"', '{"id":2}', '{"id":2,"v":"e"}', handle_collisions => true));
SELECT counts(repl_delete('"My t"', '{"id":3}', handle_collisions => true));
SELECT contents('"My t"'), logged('"My t"');

-- The stream's options hold.
SELECT FROM repl_create_stream('s', delete_missing => 'skip');
SELECT counts(repl_delete('"My t"', '{"id":3}', stream => 's'));
SELECT counts(repl_delete('"My t"', to_jsonb(r), stream => 's')) FROM "My t" r;
SELECT contents('"My t"');

-- The target is the table given, whatever the stream maps names to.
CREATE TABLE other (id int PRIMARY KEY, v text);
SELECT FROM repl_set_table('other', stream => 's', source => 'app."My t"');
SELECT counts(repl_insert('"My t"', '{"id":5}', stream => 's'));
SELECT contents('"My t"'), contents('other');

-- Missing arguments.
SELECT run($$SELECT repl_insert(NULL, '{"id":1}')$$);
SELECT run($$SELECT repl_insert('other', NULL)$$);
SELECT run($$SELECT repl_insert('other', '[1]')$$);
SELECT run($$SELECT repl_delete('other', NULL)$$);
\i sql/common/teardown.psql
