\i sql/common/setup.psql
-- What an operator finds in the log and the counters.
CREATE TABLE item (id int PRIMARY KEY, a text, b text, n int CHECK (n >= 0));
INSERT INTO item VALUES (1, 'a', 'b', 0), (2, 'a', 'b', 0);
SELECT repl_create_stream('s');
SELECT repl_set_table('item', filter => 'id < 100', update_differs => 'skip', insert_exists => 'overwrite');
CREATE FUNCTION metrics() RETURNS text
RETURN (SELECT counts(m) FROM (SELECT inserts, updates, deletes, conflicts, duplicates, filtered, unpositioned, errors, discarded,
                                      failed, check_errors, check_warnings FROM repl_metrics WHERE stream = 's') m);

-- A conflict has its commit time, and the columns in which the losing side had another value.
SELECT '{"position": 1, "committed_at": "2024-03-04T05:06:07Z", "op": "update", "table": "item", "old": {"id": 1, "a": "x"}, "new": {"id": 1, "a": "y", "b": "b"}}' ||
       E'\n' || txn('2', ins('item', '{"id": 2, "a": "a", "b": "z", "n": 1}') || ins('item', '{"id": 100}')) AS batch \gset
SELECT apply(:'batch'::text, 's');
SELECT conflict, resolution, committed_at, lost_columns, winner, loser FROM repl_conflicts WHERE stream = 's' ORDER BY id;

-- Duplicates, filtered changes, errors and changes with no position are counted.
SELECT apply(:'batch'::text, 's');
SELECT repl_alter_stream('s', on_error => 'queue');
SELECT apply(txn('3', ins('item', '{"id": 3, "n": -1}')), 's');
SELECT metrics();
SELECT repl_discard(array_agg(id)) FROM repl_failed WHERE stream = 's';
SELECT apply(ins('item', '{"id": 4}') || del('item', '{"id": 4}'), 's');
SELECT metrics();
SELECT duplicates, filtered, unpositioned, errors, discarded, loaded_rows, stats_since BETWEEN now() - interval '1 hour' AND now()
FROM repl_stat_streams WHERE stream = 's';

-- What is rolled back is not.
BEGIN;
SELECT apply(:'batch'::text, 's');
ROLLBACK;
SELECT duplicates FROM repl_metrics WHERE stream = 's';

-- A reset is of one table or of all, and says when it was.
CREATE TABLE other (id int PRIMARY KEY);
SELECT apply(txn('4', ins('other', '{"id": 1}')), 's');
SELECT clock_timestamp() AS before \gset
SELECT repl_reset_stats('s', 'item');
SELECT relation, inserts, stats_since > :'before' FROM repl_stat_tables WHERE stream = 's' ORDER BY relation::text;
SELECT repl_reset_stats('s');
SELECT metrics(), stats_since > :'before', last_applied_at < :'before' FROM repl_stat_streams WHERE stream = 's';
SELECT apply(txn('4', ins('other', '{"id": 1}')) || txn('5', ins('other', '{"id": 2}')), 's');
SELECT metrics();
SELECT run($$SELECT repl_reset_stats('nothing')$$);

-- The metrics have the findings of the last check, and are all numbers.
SELECT repl_set_table('item', local_columns => '{b}');
ALTER TABLE item RENAME b TO c;
SELECT severity, count(*) FROM repl_check('s') GROUP BY 1 ORDER BY 1;
SELECT metrics(), seconds_since_checked < 3600 FROM repl_metrics WHERE stream = 's';
ALTER TABLE item RENAME c TO b;
SELECT count(*) FROM repl_check('s') WHERE severity = 'error';
SELECT check_errors FROM repl_metrics WHERE stream = 's';
SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = 'repl_metrics'::regclass AND typcategory <> 'N';

-- pg_monitor sees them, and can't reset them.
CREATE ROLE regress_replapply_watcher;
SET ROLE regress_replapply_watcher;
SELECT count(*) FROM repl_metrics WHERE stream = 's';
RESET ROLE;
GRANT pg_monitor TO regress_replapply_watcher;
SET ROLE regress_replapply_watcher;
SELECT brief(run($$SELECT repl_reset_stats('s')$$)), repl_reset_stats();
SELECT inserts FROM repl_metrics WHERE stream = 's';
RESET ROLE;

-- Moving a position leaves an entry.
SELECT repl_set_position('s', '9');
SELECT conflict, resolution, relation, position, change - 'by', change ->> 'by' = current_user
FROM repl_conflicts WHERE stream = 's' ORDER BY id DESC LIMIT 1;

-- Only a followed stream can be stopped by a change.
SELECT run($$SELECT repl_skip('s')$$);

-- A multiwriter conflict names its sites.
SET client_min_messages = warning;
SELECT repl_set_site('here');
CREATE TABLE shared (id int PRIMARY KEY, a text, b text);
SELECT repl_enable_multiwriter('shared');
SELECT apply(ins('shared', '{"id": 1, "a": "p", "b": "b", "repl_version": "1 5@p a=7@p"}'));
SELECT apply(upd('shared', '{"id": 1, "a": "a", "b": "b", "repl_version": "1 5@p"}', '{"id": 1, "a": "q", "b": "q", "repl_version": "1 5@p a=6@q b=6@q"}'));
SELECT apply(upd('shared', '{"id": 1, "a": "a", "b": "b", "repl_version": "1 5@p"}', '{"id": 1, "a": "r", "b": "b", "repl_version": "1 5@p a=8@r"}'));
SELECT apply(ins('shared', '{"id": 1, "a": "r", "b": "old", "repl_version": "1 4@o"}'));
SELECT conflict, resolution, lost_columns, winner, loser FROM repl_conflicts WHERE relation = 'shared'::regclass ORDER BY id;

-- The log and the tombstones are purged by ages of their own.
DELETE FROM shared;
CREATE FUNCTION kept() RETURNS text
RETURN format('log %s, tombstones %s', (SELECT count(*) > 0 FROM repl_conflicts), (SELECT count(key) > 0 FROM repl_tombstones));
BEGIN;
SELECT repl_purge('0', tombstones_older_than => '1 day') > 0;
SELECT kept();
ROLLBACK;
SELECT repl_purge(tombstones_older_than => '0');
SELECT kept();
SELECT run('SELECT repl_purge()'), run($$SELECT repl_purge(log_older_than => '-1 day')$$);
DELETE FROM replapply.site;
\i sql/common/teardown.psql
DROP ROLE regress_replapply_watcher;
