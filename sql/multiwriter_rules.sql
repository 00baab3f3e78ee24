\i sql/common/setup.psql
-- The rules max, min and union, column groups, and what would keep sites from converging.
SET client_min_messages = warning;
SELECT repl_set_site('here');
CREATE FUNCTION masked(version text) RETURNS text RETURN regexp_replace(version, '\m[1-9a-y]\w{9,}@', 'NOW@', 'g');
CREATE TABLE item (id int PRIMARY KEY, high numeric, low text COLLATE "POSIX", tags int[], street text, city text, doc jsonb);
INSERT INTO item VALUES (1, 5, 'm', '{2}', 's', 'c');

-- Bad rules.
SELECT run(format('SELECT repl_enable_multiwriter(''item'', %s)', arguments)) FROM unnest(ARRAY[
  $$merge => '["high"]'$$, $$merge => '{"high": 1}'$$, $$merge => '{"high": "delta"}'$$, $$merge => '{"nothing": "max"}'$$,
  $$merge => '{"id": "max"}'$$, $$merge => '{"high": "union"}'$$, $$merge => '{"doc": "min"}'$$,
  $$column_groups => '["street", "city"]'$$, $$column_groups => '[["street", null]]'$$, $$column_groups => '[["id", "city"]]'$$,
  $$column_groups => '[["street", "city"], ["city", "low"]]'$$, $$'{high}', merge => '{"high": "max"}'$$]) arguments;

-- An argument that is left out keeps its rules.
SELECT repl_enable_multiwriter('item', merge => '{"High": "MAX", "low": "min", "tags": "union"}');
SELECT repl_enable_multiwriter('item', column_groups => '[["street", "city"]]');

-- A local write may not go back.
SELECT split_part(run('UPDATE item SET ' || assignment || ' RETURNING id'), E'\n', 1) FROM unnest(ARRAY[
  'high = 4', 'high = NULL', $$low = 'n'$$, $$tags = '{3}'$$, 'tags = NULL', $$tags = '{{2}}'$$]) assignment;

-- It counts for its site, sorts a union, and stamps a whole group.
BEGIN;
UPDATE item SET high = 6, low = 'Z', tags = '[0:4]={3,NULL,2,3,1}', street = 't';
UPDATE item SET high = 7;
INSERT INTO item (id, tags) VALUES (2, '{9,8,9}'), (3, '{}');
UPDATE item SET high = 1 WHERE id = 2;
SELECT masked(contents('item'));
SELECT kind, column_name, changes, sum, count(*) OVER (PARTITION BY written_at) = 2 AS shares_time
FROM item, repl_show_version(repl_version) WHERE id = 1 ORDER BY 2;
ROLLBACK;

-- Two sites' edits of the first row, applied in both orders, which must agree.
CREATE FUNCTION edit(changed jsonb, entries text) RETURNS text LANGUAGE sql AS $$
  SELECT upd('item', to_jsonb(item)::text, (to_jsonb(item) || changed || jsonb_build_object('repl_version', '1 - ' || entries))::text)
  FROM item
$$;
CREATE FUNCTION race(one text, other text) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN split_part(a, ' | ', 2) = split_part(b, ' | ', 2) THEN a ELSE a || ' BUT ' || b END
  FROM trial('item', '', one || other || one) a, trial('item', '', other || one) b
$$;
SELECT race(edit('{"high": 7, "low": "a"}', 'high+1@p:00 low+1@p:000'), edit('{"high": 9, "low": "B"}', 'high+1@q:00 low+2@q:000'));
SELECT race(edit('{"high": 7.0}', 'high+1@p:00'), edit('{"high": 7.00}', 'high+1@q:00'));
SELECT race(edit('{"tags": [2, 5]}', 'tags+1@p:0000'), edit('{"tags": [1, 2, null]}', 'tags+1@q:0000'));
SELECT race(edit('{"street": "p"}', 'city=9@p street=9@p'), edit('{"city": "q"}', 'city=8@q street=8@q'));

-- The log names the value that lost.
BEGIN;
SELECT apply(edit('{"high": 9}', 'high+1@q:00') || edit('{"high": 7}', 'high+1@p:00'));
SELECT resolution, lost_columns, winner, loser FROM repl_conflicts;
ROLLBACK;

-- A site with other rules is refused, and so is a value that has gone back.
SELECT split_part(apply(change), E'\n  HINT', 1) FROM unnest(ARRAY[
  edit('{"high": 1}', 'high+1@p:000'), edit('{"high": 1}', 'high=9@p'), edit('{"high": 6}', 'high+1@p:1'),
  edit('{"doc": 1}', 'doc+1@p:00'), edit('{"city": "x"}', 'city=9@p')]) change;
SELECT brief(apply(edit('{"high": 1}', 'high+1@p:00')));

-- Rules follow a rename and a drop.
ALTER TABLE item RENAME high TO top;
ALTER TABLE item RENAME street TO road;
ALTER TABLE item DROP low, DROP doc;
UPDATE item SET top = 6, road = 'r';
SELECT masked(contents('item')), brief(run('UPDATE item SET top = 0 RETURNING id'));

-- A sum goes on beyond what a bigint holds.
CREATE TABLE stock (id int PRIMARY KEY, n bigint);
INSERT INTO stock VALUES (1, -9223372036854775808);
SELECT repl_enable_multiwriter('stock', '{n}');
UPDATE stock SET n = 9223372036854775807 RETURNING repl_version;
UPDATE stock SET n = -9223372036854775803 RETURNING repl_version;
UPDATE stock SET n = n - 5 RETURNING repl_version;

-- A trigger may not change or suppress what is applied.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.n := least(NEW.n, 10);
  RETURN CASE WHEN NEW.n >= 0 THEN NEW END;
END $$;
CREATE TRIGGER meddle BEFORE INSERT ON stock FOR EACH ROW EXECUTE FUNCTION meddle();
ALTER TABLE stock ENABLE ALWAYS TRIGGER meddle;
SELECT split_part(apply(ins('stock', format('{"id": 2, "n": %s, "repl_version": "1 5@p"}', n))), E'\n', 1) FROM unnest('{11, -1, 3}'::int[]) n;
DROP TRIGGER meddle ON stock;

-- A delete that comes again is a duplicate.
SELECT apply(del('stock', '{"id": 2, "n": 3, "repl_version": "1 5@p"}')) FROM generate_series(1, 2);

-- Inserts in bulk heed a tombstone, a row, their own deletes and the horizon.  A session that has met
-- a collision looks before it inserts, so each case has a new one.
CREATE FUNCTION inserts(first int, last int, version text) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(ins('stock', format('{"id": %s, "n": 0, "repl_version": "%s"}', id, version)), '') FROM generate_series(first, last) id
$$;
\c
SET search_path = app, public;
SELECT apply(inserts(100, 149, '1 5@p') || del('stock', '{"id": 149, "n": 0, "repl_version": "1 5@p"}') || inserts(150, 199, '1 5@p'));
SELECT apply(inserts(2, 51, '1 5@p'));
SELECT count(*) FROM stock WHERE id = 2;
\c
SET search_path = app, public;
SELECT apply(inserts(199, 248, '1 5@p'));
SELECT repl_purge('0');
\c
SET search_path = app, public;
SET client_min_messages = warning;
SELECT split_part(apply(inserts(300, 339, '1 6@p') || inserts(340, 340, '1 5@p')), E'\n', 1);

-- Deletes in bulk share a scan, which may meet the tombstones of an attempt that was rolled back.
CREATE TABLE memo (id int PRIMARY KEY, body text);
SELECT repl_enable_multiwriter('memo');
INSERT INTO memo SELECT id, repeat('x', id * 37 % 300) FROM generate_series(1, 500) id;
CREATE TABLE calls AS SELECT string_agg(del('memo', to_json(memo)::text), '') AS deletes FROM memo GROUP BY (id - 1) / 50;
BEGIN;
SELECT DISTINCT apply(deletes) FROM calls;
ROLLBACK;
SELECT DISTINCT apply(deletes) FROM calls;

-- A key keeps one tombstone, whether its delete comes again or its next generation ends, here or there.
\c
SET search_path = app, public;
SET client_min_messages = warning;
SELECT DISTINCT apply(deletes) FROM calls;
INSERT INTO memo SELECT generate_series(1, 500);
DELETE FROM memo WHERE id > 50;
\c
SET search_path = app, public;
SELECT apply((SELECT string_agg(del('memo', to_json(memo)::text), '') FROM memo));
SELECT count(*) FROM replapply.tombstone WHERE relation = 'memo'::regclass;
SET client_min_messages = warning;

-- A sequence that every site would draw alike, and a limit on a sum, are warned of.
CREATE DOMAIN amount AS int CHECK (VALUE >= 0);
CREATE TABLE risky (id serial PRIMARY KEY, ticket serial, a int CHECK (a < 100), b amount, c int);
SELECT repl_enable_multiwriter('risky', '{a,b,c}');
SELECT problem FROM repl_check('default') ORDER BY 1;
ALTER SEQUENCE risky_id_seq INCREMENT 2;
SELECT repl_enable_multiwriter('risky', '{c}');
SELECT count(*) FROM repl_check('default');
DELETE FROM replapply.site;
\i sql/common/teardown.psql
