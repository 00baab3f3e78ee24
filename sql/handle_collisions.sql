-- handle_collisions, and its end.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'mine'), (2, 'two');

SELECT trial('t', 'handle_collisions => true', change) FROM unnest(ARRAY[
  ins('t', '{"id":1,"v":"new"}'),
  upd('t', '{"id":1,"v":"was"}', '{"id":1,"v":"new"}'),
  upd('t', '{"id":3}', '{"id":3,"v":"new"}'),
  upd('t', '{"id":3}', '{"id":4,"v":"new"}'),
  upd('t', '{"id":1}', '{"id":2,"v":"new"}'),
  del('t', '{"id":1,"v":"was"}'),
  del('t', '{"id":3}'),
  ins('t', '{"id":3,"v":"mine"}')]) change;

-- A conflict's own option comes first, even if it is error and set on the stream.
SELECT trial('t', $$handle_collisions => true, insert_exists => 'skip'$$, ins('t', '{"id":1,"v":"new"}'));
SELECT FROM repl_create_stream('strict', delete_missing => 'error');
SELECT apply(del('t', '{"id":3}'), 'strict', 'handle_collisions => true');

-- It holds up to and including collisions_until, whatever handle_collisions was before.
CREATE FUNCTION collide(stream text, pos text) RETURNS text RETURN brief(apply(txn(pos, del('t', '{"id":3}')), stream));
CREATE FUNCTION handling(name text) RETURNS bool RETURN (SELECT handling_collisions FROM repl_stat_streams WHERE stream = name);
SELECT FROM repl_create_stream('until', handle_collisions => true);
SELECT FROM repl_alter_stream('until', collisions_until => '10');
SELECT handling('until');
SELECT collide('until', pos::text) FROM generate_series(9, 11) pos;
SELECT apply(txn('11', ''), 'until');
SELECT handling('until');
-- The call's argument still beats it, and the option can be switched on again.
SELECT apply(txn('12', del('t', '{"id":3}')), 'until', 'handle_collisions => true');
SELECT FROM repl_alter_stream('until', handle_collisions => true);
SELECT collide('until', '13'), handling('until');

-- On a table, with an LSN, and ending in the middle of a call.
SELECT FROM repl_create_stream('lsn');
SELECT FROM repl_set_table('t', stream => 'lsn', collisions_until => '0/100');
SELECT apply(txn('"0/FF"', del('t', '{"id":3}')) || txn('"0/101"', del('t', '{"id":4}')), 'lsn');
SELECT collide('lsn', '"0/FF"');
-- A change with no position, or with one of another kind, cannot be placed.
SELECT apply(del('t', '{"id":3}'), 'lsn');
SELECT apply(txn('1', del('t', '{"id":3}')), 'lsn', $$partition => 'integers'$$);

-- collisions_for counts from when it is set.
SELECT FROM repl_create_stream('timed', collisions_for => '1 hour');
SELECT collide('timed', '1'), handling('timed');
SELECT FROM repl_alter_stream('timed', collisions_for => '1 microsecond');
SELECT collide('timed', '2'), handling('timed');
SELECT run($$SELECT repl_alter_stream('timed', collisions_for => '1 hour', handle_collisions => false)$$);
\i sql/common/teardown.psql
