-- Options across changes to their table.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int, v text);
INSERT INTO t VALUES (1, 30, 'a');
SELECT FROM repl_create_stream('s');
SELECT FROM repl_set_table('t', delta_columns => '{n}');

-- They follow a renamed or rewritten table.
ALTER TABLE t RENAME TO u;
VACUUM FULL u;
SELECT trial('u', '', upd('u', '{"id":1,"n":10}', '{"id":1,"n":20}'));

-- A rule whose column is renamed, retyped or dropped is never just switched off.
ALTER TABLE u RENAME n TO m;
SELECT apply(upd('u', '{"id":1,"m":10}', '{"id":1,"m":20}'), arguments => 'handle_collisions => true');
SELECT FROM repl_set_table('u', delta_columns => '{m}');
ALTER TABLE u ALTER m TYPE text;
SELECT apply(upd('u', '{"id":1,"m":10}', '{"id":1,"m":20}'), arguments => 'handle_collisions => true');
ALTER TABLE u DROP m;
SELECT apply(upd('u', NULL, '{"id":1,"v":"b"}'));
SELECT FROM repl_reset_table('u', options => '{delta_columns}');
SELECT apply(upd('u', NULL, '{"id":1,"v":"b"}'));
-- Nor is ignore_columns, for a column that the table had.
BEGIN;
SELECT FROM repl_set_table('u', ignore_columns => '{v}');
ALTER TABLE u RENAME v TO w;
SELECT apply(upd('u', NULL, '{"id":1,"w":"c"}'));
ROLLBACK;

-- They go with a dropped stream, and with a dropped table, as do its counters.
SELECT FROM repl_set_table('u', stream => 's', delete_missing => 'skip');
SELECT FROM repl_drop_stream('s');
SELECT FROM repl_create_stream('s');
SELECT brief(apply(del('u', '{"id":9}'), 's'));
SELECT FROM repl_set_table('u', delete_missing => 'skip');
DROP TABLE u;
SELECT (SELECT count(*) FROM repl_tables), (SELECT count(*) FROM repl_stat_tables);
CREATE TABLE u (id int PRIMARY KEY);
SELECT brief(apply(del('u', '{"id":9}')));
\i sql/common/teardown.psql
