-- Deferrable constraints may be broken within a source transaction, but not at its end.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, pos int UNIQUE DEFERRABLE, r int4range, EXCLUDE USING gist (r WITH &&) DEFERRABLE);
INSERT INTO t VALUES (1, 1, '[1,2)'), (2, 2, '[2,3)');
SELECT upd('t', NULL, '{"id":1,"pos":2,"r":"[2,3)"}') AS first, upd('t', NULL, '{"id":2,"pos":1,"r":"[1,2)"}') AS second \gset
SELECT FROM repl_create_stream('s');
SELECT FROM repl_create_stream('all', fire_triggers => 'all');

SELECT trial('t', '', txn('1', :'first' || :'second'));
SELECT trial('t', '', txn('1', :'first') || txn('2', :'second'));
SELECT apply(txn('1', upd('t', NULL, '{"id":1,"pos":2}')));
SELECT trial('t', '', ins('t', '{"id":3,"pos":2}'));
SELECT trial('t', '', ins('t', '{"id":3,"r":"[1,9)"}'));
-- Changing another column of the offending row does not hide it; removing it helps.
SELECT trial('t', '', txn('1', ins('t', '{"id":3,"pos":2}') || upd('t', NULL, '{"id":3,"r":"[8,9)"}')));
SELECT trial('t', '', txn('1', ins('t', '{"id":3,"pos":2}') || del('t', '{"id":3}')));
SELECT trial('t', '', txn('1', ins('t', '{"id":3,"pos":2}') || trunc_of('t')));
-- The same where all triggers fire.
SELECT brief(apply(txn('1', :'first'), 'all')), apply(txn('1', :'first' || :'second'), 'all');
SELECT contents('t');

-- A swap that spans calls, in one local transaction.
CREATE FUNCTION move(id int, pos int) RETURNS text
RETURN format('{"action":"U","table":"t","columns":[{"name":"id","value":%s},{"name":"pos","value":%s}],"identity":[{"name":"id","value":%1$s}]}', id, pos);
BEGIN;
SELECT apply(m, 's') FROM unnest(ARRAY['{"action":"B"}', move(1, 1), move(2, 2), '{"action":"C"}']) m;
COMMIT;
-- In autocommit, the check still waits for the source's COMMIT.
SELECT apply('{"action":"B"}' || move(1, 2), 's');
SELECT apply('{"action":"C"}'::text, 's');
SELECT apply(move(2, 1) || '{"action":"C"}', 's');
SELECT id, pos FROM t ORDER BY id;

-- While a deferrable key is swapped, the before image tells its two rows apart.
CREATE TABLE k (id int PRIMARY KEY DEFERRABLE, v text);
INSERT INTO k VALUES (1, 'a'), (2, 'b');
SELECT trial('k', options, txn('1', upd('k', '{"id":1,"v":"a"}', '{"id":2,"v":"a"}') || upd('k', '{"id":2,"v":"b"}', '{"id":1,"v":"b"}')))
FROM unnest(ARRAY['', $$key_columns => '{id}', handle_collisions => true$$]) options;
-- The key alone does not.
SELECT trial('k', '', txn('1', upd('k', '{"id":1}', '{"id":2}') || del('k', '{"id":2}')));
-- A key that stays taken is an error, or an insert_exists.
SELECT trial('k', '', txn('1', upd('k', '{"id":1,"v":"a"}', '{"id":2,"v":"a"}')));
SELECT trials('k', 'insert_exists', '{error,overwrite}', ins('k', '{"id":1,"v":"new"}'));

-- More checks than are kept in memory.  Each row takes the next one's place; only the last decides.
CREATE TABLE line (id int PRIMARY KEY, pos int UNIQUE DEFERRABLE);
INSERT INTO line SELECT n, n FROM generate_series(1, 20000) n;
CREATE FUNCTION shift(last int) RETURNS text
RETURN (SELECT string_agg(replace(move(n, n + 1), '"t"', '"line"'), '') FROM generate_series(1, last) n);
SELECT FROM repl_create_stream('long');
SELECT FROM repl_create_stream('queue', on_error => 'queue', max_failed => 30000);
SELECT apply('{"action":"B"}' || shift(19999) || '{"action":"C"}', 'long');
BEGIN;
SELECT apply('{"action":"B"}' || shift(20000) || '{"action":"C"}', 'queue');
ROLLBACK;
-- They are saved for the call that has the COMMIT, and none is lost on the way.
SELECT apply('{"action":"B"}' || shift(19999), 'long');
SELECT count(*) FROM replapply.recheck;
SELECT apply('{"action":"C"}'::text, 'long');
SELECT apply(replace(move(20000, 20001), '"t"', '"line"') || '{"action":"C"}', 'long');
SELECT count(*) FROM replapply.recheck;
\i sql/common/teardown.psql
