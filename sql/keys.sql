-- Which columns identify a row.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE, v text);
INSERT INTO t VALUES (1, 'a', 'x'), (2, 'b', 'x');

-- The primary key, unless the replica identity is an index.
SELECT trial('t', '', upd('t', NULL, '{"id":1,"code":"c"}'));
SELECT apply(del('t', '{"code":"a"}'));
ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
SELECT trial('t', '', upd('t', NULL, '{"id":3,"code":"a"}'));
-- Else a unique index on NOT NULL columns.
ALTER TABLE t REPLICA IDENTITY DEFAULT, DROP CONSTRAINT t_pkey;
SELECT trial('t', '', del('t', '{"code":"a"}'));

-- key_columns needs no index, but must single out a row.
SELECT trial('t', $$key_columns => '{id}'$$, upd('t', NULL, '{"id":1,"code":"c"}'));
SELECT trial('t', $$key_columns => '{id}'$$, ins('t', '{"id":1,"code":"c"}'));
SELECT trial('t', $$key_columns => '{id}'$$, ins('t', '{"id":3,"code":"c"}') || ins('t', '{"id":3,"code":"d"}'));
SELECT FROM repl_set_table('t', key_columns => '{v}');
SELECT apply(del('t', '{"v":"x"}'));
SELECT apply(del('t', '{"code":"a"}'));
-- NULL matches NULL there.
INSERT INTO t VALUES (3, 'c', NULL);
SELECT trial('t', '', del('t', '{"v":null}'));

-- Nullable, partial and expression indexes are no keys: these inserts are no insert_exists.
CREATE TABLE loose (a int UNIQUE, b int NOT NULL, c int NOT NULL);
CREATE UNIQUE INDEX ON loose (b) WHERE b > 0;
CREATE UNIQUE INDEX ON loose (abs(c));
INSERT INTO loose VALUES (1, 1, 1);
SELECT trial('loose', 'handle_collisions => true', ins('loose', r))
FROM unnest(ARRAY['{"a":1,"b":2,"c":2}', '{"a":2,"b":1,"c":2}', '{"a":2,"b":2,"c":1}']) r;

-- A key's columns may be in any order, INCLUDE columns are not part of it, and its own equality holds.
CREATE TABLE wide (gone int, a numeric, n int, b varchar(5), PRIMARY KEY (b, a) INCLUDE (n));
ALTER TABLE wide DROP gone;
INSERT INTO wide VALUES (1.0, 0, 'x'), (1.0, 0, 'y');
SELECT trial('wide', '', upd('wide', '{"a":1.00,"b":"y"}', '{"n":5}'));
SELECT apply(del('wide', '{"a":1}'));

-- A change to an inheritance parent means that table only.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1);
SELECT trial('parent', '', del('parent', '{"id":1}'));
SELECT trial('parent', '', ins('parent', '{"id":1}') || ins('parent', '{"id":2}') || trunc_of('parent'));
\i sql/common/teardown.psql
