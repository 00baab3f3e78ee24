\i sql/common/setup.psql
-- The text form of a version, and multiwriter tables with unusual names, keys and delta types.
SET client_min_messages = warning;
SELECT repl_set_site('here');
CREATE FUNCTION masked(version text) RETURNS text RETURN regexp_replace(version, '\m[1-9a-y]\w{9,}@', 'NOW@', 'g');

-- Times count microseconds from 2000 in base 36: lfls is 1,000,000.  zz is 1295.
SELECT * FROM repl_show_version('1 lflp@a.b-c_1 n+zz@p:-1.50 a%20b%3d%2b%25=lfls@q d+1@p:1,-2,3');
SELECT * FROM repl_show_version('1 zzzzzzzzzzzz@p');
SELECT * FROM repl_show_version(NULL);
SELECT version, split_part(run(format('SELECT count(*) FROM repl_show_version(%L)', version)), 'DETAIL: ', 2)
FROM unnest(ARRAY['', 'x', '1', '1 ', '1 0@p', '1 5', '1 5@', '1 5@P', '1 1234567890123@p', '1 5@' || repeat('s', 33),
                  '1 - ', '1 -  a=1@p', '1 - a', '1 - a=1@p:1', '1 - n+1@p', '1 - n+1@p:', '1 - n+1@p:1.', '1 - n+1@p:1e5',
                  '1 - n+1@p:1,2', '1 - n+1@p:1,2,3,4', '1 - %41=1@p', '1 - %00=1@p', '1 - a%2', '1 - a=1@p b=1@p a=2@q']) version;
SELECT run($$SELECT repl_show_version('2 whatever')$$);

-- A malformed one is a bad value, in either image.
CREATE TABLE odd (id int PRIMARY KEY, "a b=+%" text, "Ünï" text, twice int GENERATED ALWAYS AS (2 * id) STORED);
SELECT repl_enable_multiwriter('odd');
SELECT apply(ins('odd', '{"id": 1, "repl_version": "1 5@p junk"}'));
SELECT brief(apply(upd('odd', '{"id": 1, "repl_version": "junk"}', '{"id": 1, "repl_version": "1 5@p"}')));

-- Names are escaped, a generated column has no stamp, and a stamp has a limit.
INSERT INTO odd VALUES (1);
UPDATE odd SET "Ünï" = 'x', "a b=+%" = 'y';
SELECT masked(repl_version) FROM odd;
SELECT apply(ins('odd', '{"id": 2, "repl_version": "1 zzzzzzzzzzzz@p"}'));
SELECT run($$UPDATE odd SET "Ünï" = 'x' WHERE id = 2$$);

-- A toasted value that is not set, or is set to itself, is no change.
ALTER TABLE odd ADD big text, ADD other int;
ALTER TABLE odd ALTER big SET STORAGE EXTERNAL;
INSERT INTO odd (id, big) VALUES (3, repeat('x', 10000));
UPDATE odd SET other = 1 WHERE id = 3;
UPDATE odd SET big = repeat('x', 10000) WHERE id = 3;
SELECT masked(repl_version) FROM odd WHERE id = 3;

-- Sums are exact in every type, may outgrow it, and keep a numeric's scale alike at all sites.
CREATE DOMAIN positive AS int CHECK (VALUE >= 0);
CREATE TABLE totals (id int PRIMARY KEY, s smallint, l bigint, x numeric, m money, i interval, p positive);
INSERT INTO totals VALUES (1, -30000, -9223372036854775808, 1.00, 0, '1 month', 1);
SELECT repl_enable_multiwriter('totals', '{s,l,x,m,i,p}');
UPDATE totals SET s = 30000, l = 9223372036854775807, x = 3, m = 1.25, i = '30 days 1 second', p = 0;
SELECT x, repl_version FROM totals;
SELECT apply(upd('totals', '{"id": 1, "repl_version": null}',
  '{"id": 1, "repl_version": "1 - i+1@q:2,0,-5 l+9@q:-9223372036854775807 m+1@q:-25 s+2@q:-60000 x+1@q:0.125"}'));
SELECT s, l, x, m::numeric, i FROM totals;
SELECT apply(upd('totals', NULL, '{"id": 1, "repl_version": "1 - s+3@q:-70000"}'));
SELECT brief(apply(upd('totals', NULL, '{"id": 1, "repl_version": "1 - p+1@q:-1"}')));
SELECT run($$UPDATE totals SET x = 'NaN'$$);
SELECT run($$UPDATE totals SET s = NULL$$);

-- A tombstone is found by the key's equality, whatever the settings were when it was written.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE keyed (x numeric, f float8, d date, e mood, b varbit, m money, n int, PRIMARY KEY (f, x, d, e, b, m));
SELECT repl_enable_multiwriter('keyed');
SELECT apply(ins('keyed', '{"x": 1.0, "f": "-0", "d": "2020-03-04", "e": "sad", "b": "10", "m": 1, "repl_version": "1 5@p"}'));
UPDATE keyed SET x = 1.00;
SELECT masked(repl_version) FROM keyed;
SET DateStyle = 'SQL, DMY';
DELETE FROM keyed;
SET DateStyle = ISO, MDY;
SELECT key, version FROM repl_tombstones;
SELECT ins('keyed', '{"x": 1, "f": 0, "d": "2020-03-04", "e": "sad", "b": "10", "m": 1, "repl_version": "1 5@p"}') AS late \gset
SELECT apply(:'late' || replace(:'late', '"10"', '"11"')), contents('keyed');

-- Naming the site computes the hashes anew, as a restore needs.
UPDATE replapply.tombstone SET hash = 1;
SELECT repl_set_site('here');
SELECT apply(:'late'), contents('keyed');

-- A tombstone that can no longer be read says where it is, and how to be rid of it.
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
\set SHOW_CONTEXT errors
SELECT repl_set_site('here');
\set SHOW_CONTEXT never
SELECT repl_purge('0') > 0, repl_set_site('here');

-- What a value loses on its way as text is no drift.
CREATE TABLE papers (id int PRIMARY KEY, a text, paper xml);
INSERT INTO papers VALUES (1, 'a', '<?xml version="1.0" encoding="UTF-8"?><a/>');
SELECT repl_enable_multiwriter('papers');
SELECT apply(upd('papers', NULL, json_build_object('id', id, 'a', 'b', 'paper', paper, 'repl_version', '1 - a=1@p')::text)) FROM papers;

-- A row that moves to another partition ends one generation and starts another, unless a trigger keeps it.
CREATE TABLE parts (id int PRIMARY KEY, a text, n int) PARTITION BY RANGE (id);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE parts_2 (n int, dropped int, a text, id int NOT NULL);
ALTER TABLE parts_2 DROP dropped;
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (10) TO (20);
SELECT repl_enable_multiwriter('parts', '{n}');
SELECT apply(ins('parts', '{"id": 1, "n": 0, "repl_version": "1 5@p"}') || ins('parts_2', '{"id": 12, "n": 0, "repl_version": "1 6@p"}'));
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER veto BEFORE DELETE ON parts_2 FOR EACH ROW EXECUTE FUNCTION veto();
UPDATE parts SET id = CASE id WHEN 1 THEN 11 ELSE 2 END;
UPDATE parts_2 SET a = 'x', n = 2 WHERE id = 12;
SELECT masked(contents('parts'));
SELECT relation, key, version FROM repl_tombstones WHERE relation = 'parts'::regclass;
SELECT apply(ins('parts_1', '{"id": 1, "n": 0, "repl_version": "1 5@p"}')
          || upd('parts', '{"id": 12, "a": null, "n": 0, "repl_version": "1 6@p"}', '{"id": 3, "repl_version": "1 7@p"}'));
SELECT masked(contents('parts')), logged('parts');
DELETE FROM replapply.site;
\i sql/common/teardown.psql
