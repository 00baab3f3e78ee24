-- Positions make a change apply once.
\i sql/common/setup.psql
CREATE TABLE t (n int);
CREATE FUNCTION at(pos text, n int) RETURNS text
RETURN format('{"op":"i","table":"t","new":{"n":%s},"position":%s}', n, pos);
SELECT FROM repl_create_stream('s');
SELECT FROM repl_create_stream('lsn');

SELECT apply(at('0', 0) || at('1', 1) || at('2', 2), 's');
SELECT apply(at('1', 1) || at('2', 2) || at('10', 10) || at('10', 10), 's');
-- Records with no position apply every time, and leave it alone.
SELECT apply(ins('t', '{"n":-1}'), 's') FROM generate_series(1, 2);
-- A transaction has one position for all its changes, wherever the key stands.
SELECT apply(txn('11', repeat(ins('t', '{"n":11}'), 2)), 's') FROM generate_series(1, 2);
SELECT apply('{"changes":[{"op":"i","table":"t","new":{"n":11}}],"position":11}'::text, 's');
-- A duplicate is not looked at any further.
SELECT apply(txn('11', ins('dropped_since', '{"n":11}')), 's');
SELECT contents('t');

-- The position follows errors, savepoints and rollbacks.
TRUNCATE t;
SELECT brief(apply(at('12', 12) || txn('13', ins('t', '{"n":"x"}')), 's'));
BEGIN;
SELECT apply(at('12', 12), 's');
SAVEPOINT before_13;
SELECT apply(at('13', 13), 's');
ROLLBACK TO before_13;
SELECT position FROM repl_positions WHERE stream = 's';
SELECT apply(at('12', 12) || at('13', 13), 's');
ROLLBACK;
SELECT apply(at('12', 12), 's');
SELECT contents('t');

-- Each stream and each partition has its own.
SELECT apply(at('1', 1), 's', $$partition => 'a'$$), apply(at('1', 1), 's', $$partition => 'b'$$);
SELECT apply(at('1', 1), 's', $$partition => 'a'$$);
-- LSNs are ordered as numbers, and integers may be large.
SELECT apply(at('"0/FF"', 1) || at('"0/100"', 2) || at('"1/0"', 3), 'lsn');
SELECT apply(at('"0/FFFFFFFF"', 4), 'lsn');
SELECT apply(at('9223372036854775806', 1) || at('9223372036854775807', 1), 's', $$partition => 'b'$$);
SELECT stream, partition, position FROM repl_positions WHERE stream <> 'default' ORDER BY 1, 2 NULLS FIRST;

-- The two kinds do not mix.
SELECT apply(at('"0/100"', 1), 's');
SELECT brief(apply(at('99', 1), 'lsn'));

-- repl_set_position skips ahead, and goes back.
SELECT FROM repl_set_position('s', '20');
SELECT apply(at('20', 20) || at('21', 21), 's');
SELECT FROM repl_set_position('s', to_position => '0', partition => 'a');
SELECT apply(at('1', 1), 's', $$partition => 'a'$$);
SELECT run($$SELECT repl_set_position('s', 'soon')$$);
SELECT run($$SELECT repl_set_position('nowhere', '1')$$);

-- NULL clears a position, and its kind with it.
SELECT FROM repl_set_position('lsn', NULL);
SELECT apply(at('1', 1), 'lsn');

-- A stream made again starts afresh.
SELECT FROM repl_drop_stream('s');
SELECT FROM repl_create_stream('s');
SELECT apply(at('1', 1), 's');
\i sql/common/teardown.psql
