-- Refreshing from local tables, views and queries.
\i sql/common/setup.psql
CREATE FUNCTION refresh(arguments text) RETURNS text
RETURN run(format('SELECT counts(repl_refresh(%s))', arguments));
CREATE TABLE src (id int PRIMARY KEY, v text);
CREATE TABLE t (v text, id int PRIMARY KEY, note text DEFAULT 'new');
INSERT INTO src VALUES (1, 'same'), (2, 'fresh'), (3, 'missing');
INSERT INTO t VALUES ('same', 1, 'mine'), ('stale', 2, 'mine'), ('extra', 4, 'mine');
CREATE TABLE versions AS SELECT id, ctid AS was FROM t;

-- A dry run counts and writes nothing.
SELECT refresh($$'t', 'src', dry_run => true$$), contents('t');
SELECT refresh($$'t', 'src', dry_run => true, delete_extra => false$$);
-- Only what differs is written; a column that the source lacks is left alone.
SELECT refresh($$'t', 'src', delete_extra => false$$), contents('t');
SELECT id FROM t JOIN versions USING (id) WHERE was = t.ctid ORDER BY id;
SELECT refresh($$'t', 'src'$$), contents('t');
SELECT refresh($$'t', 'src'$$);
-- A view, a query, and a query of the target itself.
CREATE VIEW two AS SELECT * FROM src WHERE id < 3;
SELECT refresh($$'t', 'two'$$);
SELECT refresh($$'t', query => 'SELECT id AS "ID", upper(v) AS v FROM src; '$$), contents('t');
SELECT refresh($$'t', query => 'SELECT id + 1 AS id, v FROM t'$$), contents('t');

-- A key read twice: the later reading wins, and both are recorded if they differ.
TRUNCATE t;
CREATE TABLE readings (id int, v text);
INSERT INTO readings VALUES (1, 'b'), (2, 'x'), (1, 'a'), (2, 'x');
SELECT refresh($$'t', 'readings'$$), contents('t');
SELECT conflict, resolution, local_row ->> 'v', source_new ->> 'v' FROM repl_conflicts WHERE relation = 't'::regclass;
SELECT refresh($$'t', 'readings', order_by => 'id DESC, "v" NULLS FIRST'$$), contents('t');
-- A bulk block that meets a repeat is undone whole, so no false duplicate follows.
TRUNCATE t;
SELECT refresh($$'t', query => 'SELECT n % 20000 AS id, n::text AS v FROM generate_series(1, 20002) n'$$);
SELECT count(*), count(*) FILTER (WHERE v::int > 20000) FROM t;

-- A failure leaves the table as it was.
ALTER TABLE t ADD CHECK (v <> 'bad');
SELECT brief(refresh($$'t', query => $q$SELECT n AS id, CASE n WHEN 9000 THEN 'bad' END AS v FROM generate_series(1, 9000) n$q$ $$));
SELECT count(*), count(v) FROM t;

-- Mistakes.
SELECT refresh($$'t'$$);
SELECT refresh($$'t', 'src', 'TABLE src'$$);
SELECT refresh($$'t', query => 'DELETE FROM src RETURNING *'$$);
SELECT refresh($$'t', query => 'TABLE src; DROP TABLE src'$$);
SELECT refresh($$'t', 'src', order_by => 'id; DROP TABLE src'$$);
SELECT refresh($$'t', 'src', order_by => 'pg_sleep(1)'$$);
SELECT refresh($$'t', query => 'SELECT v FROM src'$$);
SELECT refresh($$'t', query => 'SELECT *, 1 AS more FROM src'$$);
SELECT refresh($$'t', query => 'SELECT * FROM src WHERE false'$$);
SELECT refresh($$'t', query => 'SELECT * FROM src WHERE false', allow_empty => true$$);

-- Ignored and local columns.
SELECT FROM repl_set_table('t', ignore_columns => '{more}', local_columns => '{v}');
SELECT refresh($$'t', query => 'SELECT *, 1 AS more FROM src'$$), contents('t');
SELECT FROM repl_reset_table('t');

-- A filter that nothing passes makes the source empty.
SELECT FROM repl_set_table('t', filter => 'id <> 0');
SELECT refresh($$'t', query => 'SELECT 0 AS id'$$), contents('t');
SELECT FROM repl_reset_table('t');

-- A shared table needs force, except for a dry run.
SELECT FROM repl_create_stream('a') a, repl_create_stream('b') b;
SELECT apply(ins('t', '{"id":8}'), 'a'), apply(ins('t', '{"id":9}'), 'b');
SELECT refresh($$'t', 'src', stream => 'a'$$);
SELECT refresh($$'t', 'src', stream => 'a', dry_run => true, order_by => ' '$$);
SELECT refresh($$'t', 'src', stream => 'a', force => true$$);

-- The query runs as the caller, who needs the rights that the writes would.
CREATE ROLE regress_loader;
SELECT FROM repl_create_stream('l', fire_triggers => 'all'), repl_grant('l', 'regress_loader');
CREATE TABLE who (name name PRIMARY KEY);
GRANT SELECT, INSERT, UPDATE ON who TO regress_loader;
SET SESSION AUTHORIZATION regress_loader;
SELECT refresh($$'who', query => 'SELECT current_user AS name', stream => 'l'$$);
SELECT refresh($$'who', query => 'SELECT v AS name FROM src', stream => 'l', delete_extra => false$$);
SELECT refresh($$'who', query => 'SELECT current_user AS name', stream => 'l', delete_extra => false$$), contents('who');
\i sql/common/teardown.psql
DROP ROLE regress_loader;
