-- The failure queue: what is kept, what waits behind it, and in what order.
\i sql/common/setup.psql
\i sql/common/queue.psql
CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 100));
SELECT FROM repl_create_stream('s', on_error => 'queue');

-- A transaction is kept whole, and the stream goes on.
SELECT apply(txn('1', ins('t', '{"id":1,"n":1}')) || txn('2', ins('t', '{"id":2,"n":2}') || ins('t', '{"id":3,"n":300}')) || txn('3', ins('t', '{"id":4,"n":4}')), 's'), contents('t');
-- A later transaction waits whole if it touches one of its rows, across key updates.
SELECT apply(txn('4', upd('t', '{"id":1}', '{"n":10}') || upd('t', '{"id":2}', '{"id":20}')) || txn('5', upd('t', '{"id":20}', '{"n":21}')) || txn('6', upd('t', '{"id":4}', '{"n":40}')), 's');
SELECT queued();
SELECT failed FROM repl_stat_streams WHERE stream = 's';
-- Sent again, queued changes are duplicates.
SELECT apply(txn('2', ins('t', '{"id":2,"n":2}')), 's');
-- A retry cannot jump the queue, and one that fails counts the attempt.
SELECT retry('s', ARRAY[nth(5)]), retry('s');
SELECT attempts, message FROM repl_failed WHERE sqlstate IS NOT NULL;
-- Nor can a stream that has gone back to stopping.
SELECT FROM repl_alter_stream('s', on_error => 'stop');
SELECT brief(apply(del('t', '{"id":20}'), 's'));
SELECT FROM repl_alter_stream('s', on_error => 'queue');
-- An id brings its transaction along; an edit keeps the original.
SELECT FROM repl_edit_failed(nth(2), (SELECT jsonb_set(change, '{new,n}', '30') FROM repl_failed WHERE id = nth(2)));
SELECT change -> 'new', original -> 'new' FROM repl_failed WHERE id = nth(2);
SELECT retry('s', ARRAY[nth(2)]), contents('t');
SELECT retry('s'), contents('t');

-- Single changes.  A bad key, an unknown table and a conflict are failures too.
SELECT FROM repl_alter_stream('s', queue_unit => 'change');
SELECT apply(txn('7', ins('t', '{"id":5,"n":500}') || ins('t', '{"id":6}') || del('t', '{"id":5}') || ins('t', '{"id":"x"}') || ins('later', '{"id":1}') || ins('t', '{"id":1}')), 's');
SELECT queued();
-- Once its table exists, a change holds later ones back.
CREATE TABLE later (id int PRIMARY KEY);
SELECT apply(del('later', '{"id":1}') || ins('later', '{"id":2}'), 's');
-- Discarding is recorded.
SELECT repl_discard(ARRAY[nth(3), nth(5)]);
SELECT relation, conflict, resolution, source_new FROM repl_conflicts WHERE stream = 's' ORDER BY id;
ALTER TABLE t DROP CONSTRAINT small;
SELECT retry('s'), contents('later');

-- A TRUNCATE waits behind a row, and rows wait behind a TRUNCATE.
SELECT apply(ins('later', '{"id":2}') || trunc_of('later') || ins('later', '{"id":3}') || ins('t', '{"id":7}'), 's');
SELECT queued();
SELECT FROM repl_set_table('later', insert_exists => 'skip');
SELECT retry('s'), contents('later');

-- On a keyless table a row is known by its image.
CREATE TABLE k (a int, b int CONSTRAINT small CHECK (b < 100));
SELECT apply(ins('k', '{"a":1,"b":100}') || ins('k', '{"a":2,"b":2}') || upd('k', '{"a":1,"b":100}', '{"a":1,"b":5}') || del('k', '{"a":1,"b":5}') || del('k', '{"a":2,"b":2}'), 's');
SELECT queued();
ALTER TABLE k DROP CONSTRAINT small;
SELECT retry('s'), contents('k');
-- A column that changes by itself is no part of that image.
CREATE TABLE stamped (a int CONSTRAINT small CHECK (a < 100), seen timestamptz);
SELECT FROM repl_set_table('stamped', column_map => '{"seen": "clock_timestamp()"}', delete_missing => 'skip');
SELECT apply(ins('stamped', '{"a":100}') || del('stamped', '{"a":100}'), 's');
ALTER TABLE stamped DROP CONSTRAINT small;
SELECT retry('s'), contents('stamped');

-- What shows only when the transaction ends is queued too; a swap is not.
CREATE TABLE d (id int PRIMARY KEY, pos int UNIQUE DEFERRABLE);
INSERT INTO d VALUES (1, 1), (2, 2);
SELECT apply(txn('8', upd('d', '{"id":1}', '{"pos":2}') || upd('d', '{"id":2}', '{"pos":1}')) || txn('9', ins('d', '{"id":3,"pos":1}') || ins('d', '{"id":4,"pos":4}')), 's'), contents('d');
SELECT FROM repl_alter_stream('s', queue_unit => 'transaction');
SELECT apply(txn('10', ins('d', '{"id":5,"pos":5}') || ins('d', '{"id":6,"pos":2}')), 's');
SELECT queued();

-- The limit stops the stream, and loses nothing.
SELECT FROM repl_alter_stream('s', max_failed => 3);
SELECT apply(txn('11', ins('d', '{"id":1}')), 's');
SELECT position FROM repl_positions WHERE stream = 's';
-- Broken input is never queued, nor is a deadlock.
SELECT FROM repl_alter_stream('s', max_failed => 100);
SELECT brief(apply(text '{"op":', 's'));
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE deadlock_detected; END';
CREATE TRIGGER stall BEFORE INSERT ON k FOR EACH ROW EXECUTE FUNCTION stall();
ALTER TABLE k ENABLE ALWAYS TRIGGER stall;
SELECT brief(apply(ins('k', '{"a":1}'), 's'));
-- Mistakes.
SELECT retry('s', '{0}');
SELECT run($$SELECT repl_edit_failed(nth(1), '{"op":"insert"}')$$);
SELECT run($$SELECT repl_alter_stream('s', max_failed => -1)$$);

-- A refresh queues its bad rows singly, and the next one supersedes them.
SELECT repl_discard(array_agg(id)) FROM repl_failed;
CREATE TABLE r (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 100));
INSERT INTO r VALUES (100, 0);
SELECT counts(repl_refresh('r', query => 'SELECT n AS id, n FROM generate_series(1, 101) n', stream => 's'));
SELECT counts(repl_refresh('r', query => 'SELECT n AS id, n FROM generate_series(1, 101) n', stream => 's'));
ALTER TABLE r DROP CONSTRAINT small;
SELECT retry('s');
SELECT count(*), sum(n) FROM r;
-- A load's row replaces a different one on record; an equal one is no conflict.
SELECT logged('r');
SELECT apply(text '{"op":"I","table":"r","load":true,"new":{"id":1,"n":1}}'), apply(text '{"op":"I","table":"r","load":true,"new":{"id":2,"n":7}}');
SELECT conflict, resolution, local_row, result_row FROM repl_conflicts WHERE relation = 'r'::regclass AND stream = 'default';
SELECT apply(text '{"op":"I","table":"r","values":"txt","new":{"id":1}}');

-- The log keeps the whole of a discarded change, and what it was before an edit.
SELECT apply(trunc_of('nope') || ins('nope', '{"id":1}'), 's');
SELECT FROM repl_edit_failed(nth(2), '{"op":"delete","table":"nope","old":{"id":2}}');
SELECT repl_discard(array_agg(id ORDER BY id)) FROM repl_failed;
SELECT change, original FROM repl_conflicts WHERE change ->> 'table' = 'nope' ORDER BY id;
\i sql/common/teardown.psql
