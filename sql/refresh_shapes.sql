-- Refreshing tables of every shape.
\i sql/common/setup.psql
CREATE FUNCTION refresh(tab regclass, query text) RETURNS text
RETURN brief(run(format('SELECT counts(repl_refresh(%L, query => %L))', tab, query)));

-- A keyless table is a multiset, compared by image.
CREATE TABLE k (n numeric, j json);
INSERT INTO k VALUES (1.0, '[1]'), (1.0, '[1]'), (1.0, '[1]'), (2, NULL), (3.0, NULL);
SELECT refresh('k', $$SELECT n, j::json FROM (VALUES (1.0, '[1]'), (1.0, '[1]'), (2, NULL), (2, NULL), (3.00, NULL)) v (n, j)$$), contents('k');
-- The sorts may spill.
SET maintenance_work_mem = '1MB';
SELECT refresh('k', 'SELECT n % 7000 AS n, NULL AS j FROM generate_series(1, 21000) n');
SELECT refresh('k', 'SELECT n % 7000 AS n, NULL AS j FROM generate_series(1, 20990) n');
RESET maintenance_work_mem;

-- A key with no index, held twice here and read twice there.
CREATE TABLE loose (id int, v text);
INSERT INTO loose VALUES (1, 'a'), (1, 'a'), (2, 'old');
SELECT FROM repl_set_table('loose', key_columns => '{id}');
SELECT refresh('loose', $$SELECT * FROM (VALUES (1, 'a'), (2, 'first'), (2, 'second')) v (id, v)$$), contents('loose');

-- Unique values that moved: a swap, a chain, and one that an extra row holds.
CREATE TABLE u (id int PRIMARY KEY, code text UNIQUE);
INSERT INTO u VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (9, 'z');
SELECT refresh('u', $$SELECT * FROM (VALUES (5, 'c'), (1, 'b'), (2, 'a'), (3, 'd'), (4, 'z')) v (id, code)$$), contents('u');
-- A value that the source really holds twice is still refused.
SELECT refresh('u', $$SELECT * FROM (VALUES (1, 'x'), (2, 'x')) v (id, code)$$), contents('u');
-- A repeat waits behind the reading that it repeats.
SELECT refresh('u', $$SELECT * FROM (VALUES (1, 'q'), (1, 'b'), (7, 'm'), (7, 'n')) v (id, code)$$), contents('u');

-- Partitions, one with its own column order; a row moves to another.
CREATE TABLE p (id int, region text, v int) PARTITION BY LIST (region);
CREATE TABLE p_eu PARTITION OF p (PRIMARY KEY (id)) FOR VALUES IN ('eu');
CREATE TABLE p_us (v int, region text, id int PRIMARY KEY);
ALTER TABLE p ATTACH PARTITION p_us FOR VALUES IN ('us');
INSERT INTO p VALUES (1, 'eu', 1), (2, 'us', 2), (3, 'us', 3);
SELECT FROM repl_set_table('p', key_columns => '{id}');
SELECT refresh('p', $$SELECT * FROM (VALUES (1, 'us', 1), (2, 'us', 2), (4, 'eu', 4)) v (id, region, v)$$);
SELECT tableoid::regclass, * FROM p ORDER BY id;

-- A table that foreign keys point to keeps its rows, and theirs.
CREATE TABLE parent (id int PRIMARY KEY, v int);
CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
INSERT INTO parent VALUES (1, 0);
INSERT INTO child VALUES (1);
SELECT refresh('parent', 'SELECT 1 AS id, 1 AS v'), contents('child');

-- A trigger that suppresses a write must not pass for success.
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER veto BEFORE UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION veto();
ALTER TABLE parent ENABLE ALWAYS TRIGGER veto;
SELECT refresh('parent', 'SELECT 1 AS id, 2 AS v');

-- Values do not depend on the caller's settings.
CREATE TABLE exact (id int PRIMARY KEY, d date, f float8, i interval);
SET DateStyle = 'SQL, DMY';
SET extra_float_digits = -5;
SELECT refresh('exact', $$SELECT 1 AS id, date '2024-03-04' AS d, 0.1::float8 + 0.2 AS f, interval '-1 day 2 hours' AS i$$);
SET DateStyle = ISO;
RESET extra_float_digits;
TABLE exact;
-- Rows that lie in the source's order are met without a search.  Of 2,000
-- rows, 100 differ, 200 in a row are extra, and 50 come twice.
CREATE TABLE long_keyless (id int, n int);
CREATE TABLE long_keyed (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE long_low PARTITION OF long_keyed FOR VALUES FROM (0) TO (700);
CREATE TABLE long_high PARTITION OF long_keyed DEFAULT;
CREATE TABLE long_source AS
    SELECT g AS id, (g % 10 = 0 AND g <= 1000)::int AS n FROM generate_series(1, 2000) g,
           generate_series(1, 1 + (g BETWEEN 1201 AND 1250)::int)
    WHERE g NOT BETWEEN 1501 AND 1700 ORDER BY g;
INSERT INTO long_keyless SELECT generate_series(1, 2000), 0;
INSERT INTO long_keyed TABLE long_keyless;
SELECT * FROM repl_refresh('long_keyless', 'long_source');
SELECT * FROM repl_refresh('long_keyed', 'long_source');
SELECT count(*) AS differing FROM ((TABLE long_keyless EXCEPT ALL TABLE long_source)
    UNION ALL (TABLE long_source EXCEPT ALL TABLE long_keyless)
    UNION ALL (TABLE long_keyed EXCEPT TABLE long_source)
    UNION ALL (TABLE long_source EXCEPT TABLE long_keyed)) d;
\i sql/common/teardown.psql
