-- Each finding of repl_check that needs no source: raised, then cleared.
\i sql/common/setup.psql
CREATE FUNCTION findings() RETURNS text
RETURN (SELECT coalesce(string_agg(concat_ws(': ', relation, severity, problem), E'\n'), 'none') FROM repl_check('s'));
CREATE TABLE t (id int PRIMARY KEY, code int, n int, f float8);
SELECT FROM repl_create_stream('s', handle_collisions => true), repl_set_table('t', stream => 's', delta_columns => '{n}');
SELECT findings();
SELECT FROM repl_alter_stream('s', collisions_until => '5');
SELECT findings();
SELECT FROM repl_reset_stream('s');

SELECT FROM repl_set_table('t', stream => 's', delta_columns => '{f}');
SELECT findings();
SELECT FROM repl_set_table('t', stream => 's', delta_columns => '{n}');
SELECT apply(ins('t', '{"id":1}'), 's'), findings();
SELECT apply(txn('1', ins('t', '{"id":2}')), 's'), findings();

SELECT FROM repl_alter_stream('s', two_way => true), repl_set_table('t', stream => 's', update_differs => 'overwrite');
SELECT findings();
SELECT FROM repl_reset_table('t', 's', '{update_differs}'), repl_alter_stream('s', two_way => false, update_differs => 'newest');
SELECT findings();
SELECT FROM repl_set_table('t', stream => 's', version_column => 'f', key_columns => '{code}');
SELECT findings();
CREATE UNIQUE INDEX ON t (code);
SELECT findings();

ALTER TABLE t RENAME n TO m;
SELECT findings();
ALTER TABLE t RENAME m TO n;
SELECT FROM repl_alter_stream('s', on_error => 'queue');
SELECT apply(ins('nowhere', '{"id":1}'), 's'), findings();
SELECT repl_discard(array_agg(id)) FROM repl_failed;
SELECT findings();

-- repl_purge trims the log, which holds that discard.
SELECT run($$SELECT repl_purge('-1 day')$$);
SELECT repl_purge('1 hour'), repl_purge('0') > 0;
SELECT count(*) FROM repl_conflicts;
\i sql/common/teardown.psql
