\i sql/common/setup.psql
\i sql/common/history.psql
-- A history follows its table's DDL, and loses no value to it.
CREATE TABLE item (id int PRIMARY KEY, name text, price numeric, code text);
INSERT INTO item VALUES (1, 'a', 1.25, '007');
SELECT repl_keep_history('item');
SELECT apply(upd('item', NULL, '{"id": 1, "name": "b", "price": 2.75}'));
CREATE FUNCTION past() RETURNS text
RETURN run($$SELECT string_agg((to_jsonb(h) - array(SELECT key FROM jsonb_each(to_jsonb(h)) WHERE key ~ '^repl_(?!op)'))::text,
                               E'\n' ORDER BY repl_order) FROM item_history h$$);

-- Columns are added, with the value that the older rows got, renamed, widened and converted.
ALTER TABLE item ADD size int DEFAULT 5;
ALTER TABLE item ALTER id TYPE bigint;
ALTER TABLE item RENAME name TO title;
ALTER TABLE item ALTER code TYPE int USING code::int;
SELECT columns('item_history');
SELECT past();
SELECT as_of('item', 1) = contents('item');

-- A dropped column's values stay, also when its name or its type goes.
ALTER TABLE item DROP title;
CREATE TYPE mood AS ENUM ('glad');
ALTER TABLE item ADD title mood;
SELECT apply(upd('item', NULL, '{"id": 1, "title": "glad"}'));
ALTER TABLE item DROP title;
DROP TYPE mood;
SELECT past();

-- A rewrite that computes values begins a period.
ALTER TABLE item ALTER price TYPE numeric(5, 0), ADD n serial;
SELECT as_of('item', 1), contents('item');

-- So does a new key.
SELECT clock_timestamp() AS by_id \gset
ALTER TABLE item DROP CONSTRAINT item_pkey, ADD PRIMARY KEY (code);
SELECT apply(ins('item', '{"id": 1, "code": 8, "n": 2}'));
SELECT as_of('item', 1) = contents('item'), (SELECT count(*) FROM repl_as_of(NULL::item, :'by_id'));
ALTER TABLE item DROP CONSTRAINT item_pkey;
SELECT apply(ins('item', '{"id": 2, "code": 9, "n": 3}'));
ALTER TABLE item ADD PRIMARY KEY (code);

-- A cast may lose values though it is implicit.  USING may name the table, and a new column may have a kept one's name.
CREATE TABLE big (id int PRIMARY KEY, n bigint, m int);
INSERT INTO big VALUES (1, 9007199254740993, 2);
SELECT repl_keep_history('big');
ALTER TABLE big ALTER n TYPE float8;
ALTER TABLE big ALTER m TYPE text USING 'm' || big.m;
ALTER TABLE big ADD n_old1 text DEFAULT 'new';
ALTER TABLE big ADD IF NOT EXISTS n_old1 text;
SELECT columns('big_history');
SELECT n_old1_old1, m_old1, m, n_old1 FROM big_history ORDER BY repl_order LIMIT 1;

-- An ended history follows the names of columns.
SELECT clock_timestamp() AS kept \gset
SELECT repl_reset_table('big', options => '{history_table}');
ALTER TABLE big DROP n;
ALTER TABLE big RENAME m TO n;
SELECT * FROM repl_as_of(NULL::big, :'kept');

-- Old values that don't fit stop the DDL.
CREATE TABLE tag (id int PRIMARY KEY, code text);
INSERT INTO tag VALUES (1, 'x');
SELECT repl_keep_history('tag');
SELECT apply(upd('tag', NULL, '{"id": 1, "code": "1"}'));
SELECT run('ALTER TABLE tag ALTER code TYPE int USING code::int');
SELECT run('ALTER TABLE tag ADD repl_order int');

-- The history table can be renamed and indexed.  Apply stops if it is spoiled or dropped.
ALTER TABLE tag_history RENAME TO tag_past;
CREATE INDEX ON tag_past (id, repl_order);
SELECT apply(ins('tag', '{"id": 2}')), history_table FROM repl_tables WHERE relation = 'tag'::regclass;
BEGIN;
DROP TABLE tag_past;
SELECT apply(ins('tag', '{"id": 3}')), history_table FROM repl_tables WHERE relation = 'tag'::regclass;
SELECT repl_keep_history('tag');
SELECT apply(ins('tag', '{"id": 3}'));
ROLLBACK;
ALTER TABLE tag_past SET UNLOGGED;
SELECT apply(ins('tag', '{"id": 3}'));
ALTER TABLE tag_past SET LOGGED;
ALTER TABLE tag_past DROP code;
SELECT apply(ins('tag', '{"id": 3}'));
SELECT severity, problem FROM repl_check('default') WHERE relation = 'tag'::regclass;

-- It outlives its table.
DROP TABLE tag;
SELECT count(*) FROM tag_past;
DROP TABLE tag_past;

-- Partitions share their table's history, which has the rows that come and go with them.
CREATE TABLE parted (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high (name text, id int PRIMARY KEY);
INSERT INTO low VALUES (1, 'a');
INSERT INTO high VALUES ('b', 11);
SELECT run($$SELECT repl_keep_history('low')$$);
SELECT repl_keep_history('parted');
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
SELECT apply(upd('parted', '{"id": 1}', '{"id": 12}') || ins('low', '{"id": 2, "name": "c"}') || upd('high', NULL, '{"id": 11, "name": "d"}'));
SELECT as_of('parted', 1);
ALTER TABLE parted DETACH PARTITION high;
DROP TABLE low;
SELECT repl_op, id, name FROM parted_history ORDER BY repl_order;
SELECT as_of('parted', 1);
CREATE ROLE regress_replapply_leaver;
CREATE SCHEMA leaving;
CREATE TABLE leaving.one PARTITION OF parted FOR VALUES FROM (21) TO (22);
CREATE TABLE two PARTITION OF parted FOR VALUES FROM (22) TO (23);
SELECT apply(ins('parted', '{"id": 21}') || ins('parted', '{"id": 22}')), as_of('parted', 1);
ALTER TABLE two OWNER TO regress_replapply_leaver;
DROP SCHEMA leaving CASCADE;
SELECT as_of('parted', 1);
DROP OWNED BY regress_replapply_leaver;
DROP ROLE regress_replapply_leaver;
SELECT as_of('parted', 1);
SELECT repl_keep_history('high');
SELECT run('ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (20)');
\i sql/common/teardown.psql
