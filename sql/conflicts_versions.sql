-- newest, oldest and merge with a version_column.  The local row has version 5.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, a text, b text, ver int);
INSERT INTO t VALUES (1, 'mine', 'mine', 5);
SELECT FROM repl_set_table('t', version_column => 'ver');
CREATE FUNCTION incoming(ver int) RETURNS text RETURN format('{"id":1,"a":"new","b":"was","ver":%s}', coalesce(ver::text, 'null'));
\set was '{"id":1,"a":"was","b":"was","ver":1}'

-- A tie goes to the incoming row.
SELECT ver, trials('t', 'insert_exists', '{newest,oldest}', ins('t', incoming(ver))) FROM generate_series(4, 6) ver;
SELECT ver, trials('t', 'update_differs', '{newest,oldest}', upd('t', :'was', incoming(ver))) FROM generate_series(4, 6) ver;
-- merge gives the newest row the column that both changed, and leaves b, which only this side changed.
SELECT ver, trials('t', 'update_differs', '{merge}', upd('t', :'was', incoming(ver))) FROM generate_series(4, 6) ver;

-- A matching before image is no conflict, even if the version goes back.
SELECT trials('t', 'update_differs', '{newest}', upd('t', '{"id":1,"a":"mine","b":"mine","ver":5}', incoming(4)));
-- With no before image, newest still holds an older row back, and oldest cannot work.
SELECT ver, trials('t', 'update_differs', '{newest}', upd('t', NULL, incoming(ver))) FROM generate_series(4, 6) ver;
SELECT trials('t', 'update_differs', '{newest}', upd('t', '{"id":1}', incoming(4)));
SELECT FROM repl_set_table('t', update_differs => 'oldest', insert_exists => 'newest');
SELECT apply(upd('t', NULL, incoming(4)));

-- A version that is absent or NULL.
SELECT apply(ins('t', '{"id":1,"a":"new"}'));
SELECT apply(ins('t', incoming(NULL)));

-- Versions are ordered by their type, not their text.
CREATE TABLE timed (id int PRIMARY KEY, at timestamptz, p point);
INSERT INTO timed VALUES (1, '2024-03-04 12:00+00');
SELECT trial('timed', $$version_column => 'at', insert_exists => 'newest'$$, ins('timed', '{"id":1,"at":"2024-03-04 13:00+02"}'));
SELECT run($$SELECT repl_set_table('timed', version_column => 'p')$$);

-- A stream can ask for newest, but each table must say by what.
SELECT FROM repl_create_stream('s', insert_exists => 'newest');
SELECT apply(ins('timed', '{"id":1}'), 's');
\i sql/common/teardown.psql
