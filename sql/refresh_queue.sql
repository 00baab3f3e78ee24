-- What a refresh adds to the failure queue, and what it takes out.
\i sql/common/setup.psql
CREATE FUNCTION refresh(target text, source text, delete_extra boolean = true) RETURNS text
RETURN run(format('SELECT counts(repl_refresh(%L, query => %L, stream => ''q'', delete_extra => %L))',
                  target, format('SELECT * FROM (VALUES %s) v (id, n)', source), delete_extra));
CREATE VIEW queue AS
SELECT string_agg((change -> 'new')::text, ' ' ORDER BY id) AS queue FROM repl_failed;
SELECT FROM repl_create_stream('q', on_error => 'queue', max_failed => 3);
SET client_min_messages = warning;

-- A row with an unreadable value is not extra, however rows are paired.
CREATE TABLE indexed (id int PRIMARY KEY, n smallint, mine text);
CREATE TABLE sorted (id int, n smallint, mine text);
SELECT FROM repl_set_table('sorted', key_columns => '{id}');
INSERT INTO indexed VALUES (1, 1, 'kept'), (2, 2, 'extra');
INSERT INTO sorted TABLE indexed;
SELECT refresh('indexed', '(1, 99999)'), contents('indexed');
SELECT refresh('sorted', '(1, 99999), (3, 3)'), contents('sorted');
TABLE queue;
-- A row with no key could be any local row.
SELECT counts(repl_refresh('indexed', query => 'SELECT 1 AS n', stream => 'q')), contents('indexed');
-- A whole refresh speaks for every key.
SELECT refresh('indexed', '(3, 3)'), refresh('sorted', '(3, 3)');
TABLE queue;

-- One that keeps extra rows replaces only the queued rows that it reads again.
CREATE TABLE t (id smallint PRIMARY KEY, n smallint CHECK (n > 0));
SELECT refresh('t', '(1, -1), (2, 99999), (99999, 3)', false);
SELECT refresh('t', '(4, 4)', false);
TABLE queue;
SELECT refresh('t', '(1, -5), (2, 88888), (99999, 3)', false);
TABLE queue;
SELECT refresh('t', '(2, 2)', false), contents('t');
TABLE queue;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- With no key, the whole row is what is read again.
CREATE TABLE keyless (id int, n int CONSTRAINT positive CHECK (n > 0));
SELECT refresh('keyless', '(1, -1), (1, -2)', false);
ALTER TABLE keyless DROP CONSTRAINT positive;
SELECT refresh('keyless', '(1, -1)', false);
TABLE queue;
SELECT outcome FROM repl_retry('q');
SELECT contents('keyless');

-- Of a key's readings only the last is queued, at whichever stage each fails.
CREATE TABLE twice (id int PRIMARY KEY, n smallint CHECK (n > 0));
CREATE TABLE twice_sorted (LIKE twice INCLUDING CONSTRAINTS);
CREATE TABLE twice_deferred (LIKE twice INCLUDING ALL, UNIQUE (n) DEFERRABLE);
SELECT FROM repl_set_table('twice_sorted', key_columns => '{id}');
CREATE FUNCTION read_twice(source text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  t text;
BEGIN
  FOREACH t IN ARRAY '{twice,twice_sorted,twice_deferred}'::text[] LOOP
    RETURN NEXT refresh(t, source);
    RETURN NEXT concat_ws(' ', ' ', contents(t::regclass), (TABLE queue));
    PERFORM repl_discard(array_agg(id)) FROM repl_failed;
  END LOOP;
END $$;
SELECT read_twice('(1, -1), (1, 5)');
SELECT read_twice('(1, -1), (1, 6)');
SELECT read_twice('(1, 99999), (1, 6)');
SELECT read_twice('(1, -1), (1, 99999)');
SELECT read_twice('(1, 99999), (1, -1), (1, -2), (1, -3), (1, -4)');
SELECT read_twice('(1, 7), (1, 99999), (1, 6)');
SELECT read_twice('(1, 7), (1, -1)');
SELECT refresh('twice_deferred', '(1, 7), (2, -1), (2, 7), (3, -1), (3, 3)');
TABLE queue;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- Rows whose key is null, though it must not be, are not readings of one key.
SELECT refresh('twice', '(NULL::int, 1), (NULL, 2)', false), refresh('twice', '(NULL::int, 2), (NULL, 3)', false);
TABLE queue;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- Entries that a refresh leaves in the queue count against max_failed.
SELECT refresh('t', '(1, -1), (2, -2)', false);
SELECT refresh('t', '(3, -3), (4, -4)', false);
TABLE queue;

-- A queued row is known by its key after that is renamed and mapped.
ALTER TABLE t RENAME id TO code;
SELECT FROM repl_set_table('t', column_map => '{"code": "id::int"}');
SELECT refresh('t', '(1, 1)', false);
TABLE queue;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- A refresh replaces what was queued for a dropped table of the same name.
CREATE TABLE again (id int PRIMARY KEY, n int CHECK (n > 0));
SELECT refresh('again', '(1, -1), (2, -2)');
DROP TABLE again;
CREATE TABLE again (id int PRIMARY KEY, n int);
SELECT refresh('again', '(1, 1)', false);
TABLE queue;
SELECT outcome FROM repl_retry('q');
SELECT contents('again');

-- A partition's refresh replaces its own rows of those that an ancestor's queued.
CREATE TABLE tree (id int PRIMARY KEY, n smallint) PARTITION BY RANGE (id);
SELECT refresh('tree', '(1, 1), (2, 99999), (15, 15)');
CREATE TABLE branch PARTITION OF tree FOR VALUES FROM (0) TO (20) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF branch FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF branch DEFAULT;
SELECT refresh('low', '(1, 5)', false);
TABLE queue;
SELECT refresh('low', '(1, 6)');
TABLE queue;
SELECT outcome FROM repl_retry('q');
SELECT contents('tree');
\i sql/common/teardown.psql
