-- The conflict log, the counters and the views.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'mine'), (2, 'two');
SELECT FROM repl_create_stream('s', handle_collisions => true);
\pset tuples_only off

SELECT apply(txn('1', ins('t', '{"id":1,"v":"a"}') || upd('t', '{"id":1,"v":"was"}', '{"id":1,"v":"b"}')) ||
             txn('2', upd('t', '{"id":3}', '{"id":3,"v":"c"}') || upd('t', '{"id":3}', '{"id":2,"v":"d"}')) ||
             txn('3', del('t', '{"id":2,"v":"was"}') || del('t', '{"id":9}')) ||
             txn('4', ins('t', '{"id":4}') || upd('t', NULL, '{"id":4}') || del('t', '{"id":4}')), 's');
SELECT stream, relation, conflict, resolution, key, local_row, source_old, source_new, result_row, position
FROM repl_conflicts ORDER BY id;
SELECT bool_and(logged_at BETWEEN now() - interval '1 hour' AND now()) AS recent FROM repl_conflicts;
SELECT stream, relation, inserts, updates, deletes, noops, insert_exists, update_differs, update_missing,
       update_exists, delete_differs, delete_missing, truncates
FROM repl_stat_tables;
SELECT stream, state, position, lag, last_applied_at <= now() AS has_applied, failed, handling_collisions, last_error
FROM repl_stat_streams WHERE stream = 's';
\pset tuples_only on

-- An overwritten row can be restored.
SELECT counts(repl_update('t', key, local_row)) FROM repl_conflicts WHERE conflict = 'insert_exists';
SELECT contents('t');

-- Duplicates, failed calls and rolled-back ones leave no trace.
CREATE VIEW traces AS SELECT deletes, delete_missing, (SELECT count(*) FROM repl_conflicts) FROM repl_stat_tables WHERE stream = 's';
TABLE traces;
SELECT apply(txn('3', del('t', '{"id":9}')), 's'), brief(apply(del('t', '{"id":9}') || 'garbage', 's'));
BEGIN;
SELECT apply(del('t', '{"id":9}'), 's');
TABLE traces;
ROLLBACK;
TABLE traces;
-- log_conflicts => 'counts' counts without logging.
SELECT FROM repl_set_table('t', log_conflicts => 'counts');
SELECT apply(del('t', '{"id":9}'), 's');
TABLE traces;
-- repl_purge trims the log by age, and leaves the counters.
SELECT repl_purge('1 hour');
SELECT repl_purge(older_than => '0');
TABLE traces;

-- The log keeps every digit, whatever the caller's settings.
CREATE TABLE exact (id int PRIMARY KEY, f float8, i interval, r daterange);
INSERT INTO exact VALUES (1, 0.30000000000000004, '-1 day -02:00', '[2024-03-04,)');
SET extra_float_digits = -3; SET IntervalStyle = sql_standard; SET DateStyle = 'SQL, DMY';
SELECT apply(ins('exact', '{"id":1,"f":0,"i":null,"r":null}'), 's');
RESET extra_float_digits; SET IntervalStyle = postgres; SET DateStyle = 'ISO, MDY';
SELECT local_row FROM repl_conflicts WHERE relation = 'exact'::regclass;

-- lag needs the source's commit time.
SELECT apply('{"nextlsn":"0/100","timestamp":"2024-03-04 05:06:07+00","change":[]}'::text, 's', $$partition => 'timed'$$);
SELECT lag > '1 day' FROM repl_stat_streams WHERE stream = 's';
\i sql/common/teardown.psql
