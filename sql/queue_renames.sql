-- A queued change stays with its table, row and columns, whatever is renamed.
\i sql/common/setup.psql
\i sql/common/queue.psql
SELECT FROM repl_create_stream('s', on_error => 'queue', unknown_tables => 'skip');
CREATE SCHEMA other;

-- The table is renamed and moved, another takes its name, and the routes change.
CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 100));
SELECT apply(ins('app.t', '{"id":1,"n":100}') || ins('app.t', '{"id":2,"n":200}'), 's');
ALTER TABLE t RENAME TO old;
ALTER TABLE old SET SCHEMA other;
ALTER SCHEMA other RENAME TO attic;
CREATE TABLE t (id int PRIMARY KEY, n int);
SELECT apply(upd('attic.old', '{"id":1}', '{"n":101}') || ins('app.t', '{"id":1,"n":1}'), 's');
SELECT FROM repl_alter_stream('s', schema_map => '{"attic": "app"}'), repl_set_table('t', source => 'old');
-- An edit keeps the table, unless it names another.
SELECT FROM repl_edit_failed(nth(1), ins('app.t', '{"id":1,"n":110}')::jsonb), repl_edit_failed(nth(2), ins('app.old', '{"id":2,"n":200}')::jsonb) b;
SELECT queued();
ALTER TABLE attic.old DROP CONSTRAINT small;
SELECT retry('s'), contents('attic.old'), contents('t');

-- A row that was sent to a table by OID names its schema.
CREATE TABLE attic.t (id int PRIMARY KEY CHECK (id > 0));
SELECT counts(repl_insert('attic.t', '{"id":-1}', stream => 's'));
SELECT change ->> 'table' FROM repl_failed;
SELECT repl_discard(ARRAY[nth(1)]);
DROP TABLE t, attic.t, attic.old;
DROP SCHEMA attic;

-- A dropped table's changes are not skipped, unlike those that never had one.
CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0));
SELECT apply(txn('1', ins('unwanted', '{"id":1}') || ins('t', '{"id":-1}')) || trunc_of('t'), 's');
DROP TABLE t;
SELECT retry('s'), retry('s');
SELECT message FROM repl_failed WHERE id = nth(2);
CREATE TABLE t (id int PRIMARY KEY);
SELECT retry('s');

-- A change that finds its table late is tied to it from then on.
SELECT FROM repl_alter_stream('s', unknown_tables => 'error');
SELECT apply(ins('late', '{"id":1}'), 's');
CREATE TABLE late (id int PRIMARY KEY);
SELECT apply(del('late', '{"id":1}'), 's');
ALTER TABLE late RENAME TO later;
SELECT retry('s'), contents('later');

-- The key is renamed, and two columns swap names, also in a partition.
CREATE TABLE c (id int PRIMARY KEY, a int CONSTRAINT small CHECK (a < 100), b int) PARTITION BY RANGE (id);
CREATE TABLE c1 PARTITION OF c DEFAULT;
SELECT apply(ins('c', '{"ID":1,"a":100,"b":1}') || ins('c1', '{"id":2,"a":200,"b":2}'), 's');
ALTER TABLE c RENAME id TO code;
ALTER TABLE c RENAME a TO spare;
ALTER TABLE c RENAME b TO a;
ALTER TABLE c RENAME spare TO b;
ALTER TABLE IF EXISTS absent RENAME a TO b;
SELECT apply(upd('c', '{"code":1}', '{"a":5}') || ins('c', '{"code":3,"a":3,"b":3}'), 's');
SELECT key, change -> 'new', blocked_by = nth(1) FROM repl_failed;
ALTER TABLE c DROP CONSTRAINT small;
SELECT retry('s'), contents('c');

-- Only the target renames a column, and maps the source's name to it.
CREATE TABLE m (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 100));
INSERT INTO m VALUES (1, 1);
SELECT apply(upd('m', '{"id":1}', '{"n":100}'), 's');
ALTER TABLE m RENAME n TO interim;
ALTER TABLE m RENAME interim TO amount;
SELECT FROM repl_set_table('m', column_map => '{"amount": "n::int + 1"}');
ALTER TABLE m DROP CONSTRAINT small;
SELECT retry('s'), contents('m');

-- A typed table's columns are renamed through its type.
CREATE TYPE shape AS (id int, a int, b int);
CREATE TABLE typed OF shape (PRIMARY KEY (id), CONSTRAINT small CHECK (a < 100));
SELECT apply(ins('typed', '{"id":1,"a":100,"b":1}'), 's');
ALTER TYPE shape RENAME ATTRIBUTE a TO c CASCADE;
ALTER TYPE shape RENAME ATTRIBUTE b TO a CASCADE;
ALTER TABLE typed DROP CONSTRAINT small;
SELECT retry('s'), contents('typed');

-- 0.1 stored no source_names, and named no schema for a table given by OID.
CREATE TABLE o (id int PRIMARY KEY, n int);
SELECT apply(ins('o', '{"id":1,"n":"bad"}'), 's');
UPDATE replapply.failed SET source_names = NULL, change = '{"op": "insert", "table": "o", "new": {"id": 1, "n": 100}}';
ALTER TABLE o RENAME id TO code;
ALTER TABLE o RENAME n TO amount;
SELECT FROM repl_set_table('o', column_map => '{"amount": "n::int + 1"}');
SELECT key, change -> 'new' FROM repl_failed;
SELECT retry('s'), contents('o');

-- A dropped column's value does not go to the column that inherits its name.
CREATE TABLE h (id int PRIMARY KEY, a int CHECK (a < 100), b int);
SELECT apply(ins('h', '{"id":1,"a":100,"b":1}'), 's');
ALTER TABLE h DROP a;
ALTER TABLE h RENAME b TO a;
SELECT outcome, message FROM repl_retry('s');
SELECT FROM repl_set_table('h', unknown_columns => 'ignore');
SELECT retry('s'), contents('h');

-- A change that lacks the key holds the table; with a part of it, the rows that match.
CREATE TABLE p (x int, y int DEFAULT 0, PRIMARY KEY (x, y));
SELECT apply(ins('p', '{"x":1,"why":1}'), 's');
SELECT apply(del('p', '{"x":1,"y":1}') || ins('p', '{"x":2,"y":1}'), 's');
SELECT apply(ins('p', '{"ex":3,"why":1}') || ins('p', '{"x":3,"y":1}'), 's');
SELECT queued();
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- With no key, a row is still known after a column is added.  If one is dropped, all wait.
CREATE TABLE k (a int CONSTRAINT small CHECK (a < 100), b int);
SELECT apply(ins('k', '{"a":100,"b":1}'), 's');
ALTER TABLE k ADD c int DEFAULT 7;
SELECT apply(del('k', '{"a":100,"b":1,"c":7}') || ins('k', '{"a":1,"b":1,"c":7}'), 's');
ALTER TABLE k DROP b;
SELECT apply(ins('k', '{"a":2,"c":7}'), 's');
SELECT queued();
SELECT repl_discard(array_agg(id)) FROM repl_failed;
\i sql/common/teardown.psql
